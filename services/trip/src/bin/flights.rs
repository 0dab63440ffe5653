//! The trip example's `flights` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_trip::flights::run().await
}
