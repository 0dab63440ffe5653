//! The trip example's `cars` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_trip::cars::run().await
}
