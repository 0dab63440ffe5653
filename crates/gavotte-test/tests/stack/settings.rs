//! The environment's say in which programs run.

use gavotte_test::stack::{Kafka, Postgres, Profile};

use crate::servers::select;
use crate::{ps, rerun};

/// Runs `test` in a process of its own that has `settings` in its environment.
async fn with(settings: &[(&str, &str)], test: impl AsyncFnOnce()) {
    let Some(mut command) = rerun() else { return test().await };
    let output = command.envs(settings.iter().copied()).stderr(std::io::stderr()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
}

#[tokio::test]
async fn postgres_can_be_downloaded() {
    with(&[("GAVOTTE_DOWNLOAD", "1")], async || {
        let postgres = Postgres::start(Profile::Test).unwrap();
        assert_eq!(select(&postgres.url("postgres"), "SHOW server_version").await, "18.4");
    })
    .await;
}

#[tokio::test]
#[ignore = "downloads 122 MB"]
async fn java_can_be_downloaded() {
    with(&[("GAVOTTE_DOWNLOAD", "1")], async || {
        let kafka = Kafka::start(Profile::Test).unwrap();
        assert!(ps("args", kafka.pid()).contains("/java-25.0.2-"));
    })
    .await;
}

#[tokio::test]
async fn a_setting_that_names_no_program_is_refused() {
    let settings =
        [("GAVOTTE_DOWNLOAD", "0"), ("GAVOTTE_POSTGRES_BIN", "/none"), ("GAVOTTE_JAVA", "/none")];
    with(&settings, async || {
        let postgres = Postgres::start(Profile::Test).unwrap_err().to_string();
        assert!(postgres.starts_with(r#"GAVOTTE_POSTGRES_BIN is "/none""#), "{postgres}");
        let java = Kafka::start(Profile::Test).unwrap_err().to_string();
        assert!(java.starts_with(r#"GAVOTTE_JAVA is "/none""#), "{java}");
    })
    .await;
}
