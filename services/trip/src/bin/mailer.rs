//! The trip example's `mailer` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_trip::mailer::run().await
}
