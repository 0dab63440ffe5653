//! Generated projects, built, linted, tested and run.

use std::fs::{self, File};
use std::net::TcpListener;

use gavotte_e2e::{tools, until};

use super::dev::{Dev, READY};
use super::editing::ADDITIONS;
use super::{REPOSITORY, User};

const LINT_AND_TEST: &str = "cargo fmt --check; cargo clippy --workspace --all-targets -- -D warnings; cargo test --workspace";

/// A user whose builds go to a folder that outlives the test, so that libraries are built once.
/// Projects there share their programs' names, so the lock lets in one user at a time.
pub(super) fn builder() -> (File, User) {
    let builds = tools::install("builds", "mkdir target");
    let lock = File::create(builds.join("in-use")).unwrap();
    lock.lock().unwrap();
    let mut user = User::new();
    // Under root, `gavotte dev` keeps its data here only if `nobody` can enter.
    user.run("chmod 755 .");
    user.variables.extend([
        ("CARGO_TARGET_DIR", builds.join("target")),
        ("CARGO_INCREMENTAL", "0".into()),
        ("CARGO_PROFILE_DEV_DEBUG", "0".into()),
    ]);
    (lock, user)
}

#[test]
#[ignore = "builds a project"]
fn a_project_lints_clean_and_passes_as_generated_and_with_every_addition() {
    let (_turn, user) = builder();
    let user = user.in_shop();
    assert!(user.run(LINT_AND_TEST).contains("ok. 3 passed"));
    user.run(ADDITIONS);
    assert!(user.run(LINT_AND_TEST).contains("ok. 5 passed"));
}

#[test]
#[ignore = "builds a project"]
fn dev_restarts_what_changed_outlasts_a_bad_build_and_keeps_its_data() {
    let (_turn, user) = builder();
    let mut user = user.in_shop();
    user.run("gavotte add subscriber tally --service payments --outcomes order");
    let trap = TcpListener::bind("127.0.0.1:0").unwrap();
    trap.set_nonblocking(true).unwrap();
    let elsewhere = format!("postgres://{}/mine", trap.local_addr().unwrap());
    user.variables
        .extend([("DATABASE_URL", elsewhere.into()), ("GAVOTTE_PARTITIONS", "none".into())]);
    user.write("gavotte.toml", "not toml");
    let order = |dev: &Dev, id: &str, quantity: u32| {
        let (at, event) =
            (dev.address("orders"), format!(r#"{{"sku":"teapot","quantity":{quantity}}}"#));
        user.run(&format!("curl {at}/sagas/order -H 'Idempotency-Key: {id}' -d '{event}'"))
    };

    let dev = Dev::start(&user, "");
    assert!(order(&dev, "a", 60).contains("PaymentDeclined"));
    dev.until_says(0, "tally got an event");
    let steps = "services/payments/src/order_steps.rs";
    let said = dev.after("the build failed", || user.replace(steps, "25_000", "oops"));
    assert!(said.contains("cargo | error[E0425]"), "{said}");
    assert!(order(&dev, "b", 1).contains("completed"));
    let said = dev.after(READY, || user.replace(steps, "oops", "250_000"));
    let restarted = |service: &str| said.contains(&format!("started service=\"{service}\""));
    assert!(restarted("payments") && !restarted("stock"), "{said}");
    assert!(order(&dev, "c", 60).contains("completed"));
    dev.stop();

    let dev = Dev::start(&user, "");
    assert!(order(&dev, "d", 60).contains("OutOfStock"), "{}", dev.output());
    // The monitor may have stopped before it had read all of that saga.
    let show = format!("curl {}/api/sagas/order/c", dev.address("monitor"));
    let is_shown = async || user.run(&show).contains(r#""state":"completed""#);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(until("the monitor to show the saga as completed", is_shown));
    dev.stop();
    let dev = Dev::start(&user, "--reset");
    assert!(order(&dev, "d", 60).contains("completed"));
    dev.stop();
    assert!(trap.accept().is_err(), "a service used the user's database");
}

/// Its events have every Avro type, and one is named as a step is.
const ODD: &str = r#"
name = "odd"
service = "orders"
starts = "Everything"

[[step]]
name = "everything"
service = "payments"
after = []
optional = true
done = "Everything"
undo = "none"
"#;
const EVERYTHING: &str = r#"{"type": "record", "name": "Everything", "fields": [
    {"name": "plain", "type": "all.Plain"}, {"name": "logical", "type": "all.Logical"},
    {"name": "rare", "type": "all.Rare"}, {"name": "rates", "type": "all.Rates"},
    {"name": "option", "type": "std.type.Option"}, {"name": "account", "type": "v2.Account"},
    {"name": "more", "type": {"type": "array", "items": "Everything"}}
]}"#;

#[test]
#[ignore = "builds a project"]
fn a_participant_builds_on_its_owners_contract_crate_and_follows_it() {
    let (_turn, user) = builder();
    let mut user = user.in_shop();
    let fixtures = format!("{REPOSITORY}/tests/codegen/schemas");
    user.run(&format!("cp -R '{REPOSITORY}/schemas/parcel' '{fixtures}/common' '{fixtures}/everything.avsc' schemas"));
    fs::create_dir(user.folder.join("schemas/odd")).unwrap();
    user.write("schemas/odd/saga.toml", ODD);
    user.write("schemas/odd/events.avsc", EVERYTHING);
    user.commit();
    let url = format!("file://{}", user.folder.display());
    user.run(&format!("cd ..; gavotte new billing --contract '{url}' --service payments"));
    // Like any first build, this pins the contract crate's commit.
    user.run("cd ../billing; cargo tree --depth 0");
    user.run("gavotte add step check_credit --saga order --service payments");
    user.commit();

    user.cd("../billing");
    user.run(
        "cargo update shop-schemas; gavotte add service payments; gavotte add service dispatch",
    );
    assert!(user.read("services/payments/src/order_steps.rs").contains("fn check_credit"));
    assert!(user.run(LINT_AND_TEST).contains("ok. 6 passed"));
}
