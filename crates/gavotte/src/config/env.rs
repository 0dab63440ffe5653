//! Reads settings from environment variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use gavotte_protocol::Diagnostic;

use super::error::Origin;
use super::load::Stated;
use super::settings::{self, Setting};

pub(super) type Variables = BTreeMap<OsString, OsString>;

const PREFIX: &str = "GAVOTTE_";
pub(super) const CONFIG: &str = "GAVOTTE_CONFIG";

pub(super) fn config_file(variables: &Variables) -> Option<&Path> {
    variables.get(OsStr::new(CONFIG)).map(Path::new)
}

pub(super) fn read(variables: &Variables, stated: &mut Stated) {
    for (name, value) in variables {
        let name = name.to_string_lossy();
        let Some(rest) = name.strip_prefix(PREFIX).filter(|_| name != CONFIG) else { continue };
        if let Some(setting) = settings::ALL.iter().find(|setting| setting.variable() == name) {
            set(setting, &name, value, stated);
        } else if is_service_link(rest) {
            continue;
        } else if let Some(key) = rest.strip_prefix("KAFKA_") {
            if let Some(value) = text(&name, value, stated) {
                stated.kafka.insert(kafka_key(key), value);
            }
        } else if let Some(meant) = near_miss(rest) {
            let remedy = format!("did you mean {PREFIX}{meant}?");
            stated.faults.add(&Origin::Variable(name.to_string()), "unknown variable", &remedy);
        }
    }
    if let Some(value) = variables.get(OsStr::new("DATABASE_URL"))
        && let Some(setting) = Setting::named("database_url")
        && !stated.settings.contains_key(setting.name)
    {
        set(setting, "DATABASE_URL", value, stated);
    }
}

fn set(setting: &Setting, name: &str, value: &OsStr, stated: &mut Stated) {
    if let Some(value) = text(name, value, stated) {
        stated.settings.insert(setting.name, value);
    }
}

fn text(name: &str, value: &OsStr, stated: &mut Stated) -> Option<(String, Origin)> {
    let origin = Origin::Variable(name.to_owned());
    let Some(text) = value.to_str() else {
        stated.faults.add(&origin, "the value is not UTF-8", "set it to UTF-8 text");
        return None;
    };
    Some((text.to_owned(), origin))
}

/// `_` stands for a dot, and `__` for the underscore in the few names that have one.
fn kafka_key(name: &str) -> String {
    name.to_lowercase().replace('_', ".").replace("..", "_")
}

/// Kubernetes describes each Service in variables, so one named `gavotte-kafka` sets
/// `GAVOTTE_KAFKA_PORT` and `GAVOTTE_KAFKA_SERVICE_HOST`. No librdkafka setting is named so.
fn is_service_link(name: &str) -> bool {
    name.ends_with("_SERVICE_HOST") || name.split('_').any(|word| word == "PORT")
}

/// The variable that `name` most likely misspells, both without their prefix.
fn near_miss(name: &str) -> Option<String> {
    let known = settings::ALL.iter().map(|setting| setting.name).chain(["config"]);
    Diagnostic::nearest(name, known).map(str::to_uppercase).or_else(|| {
        let (first, rest) = name.split_once('_')?;
        Diagnostic::nearest(first, ["KAFKA"]).map(|kafka| format!("{kafka}_{rest}"))
    })
}
