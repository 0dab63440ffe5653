//! The trip example's `hotels` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_trip::hotels::run().await
}
