//! The order example's `payments` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_order::run("payments").await
}
