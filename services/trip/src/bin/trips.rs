//! The trip example's `trips` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_trip::trips::run().await
}
