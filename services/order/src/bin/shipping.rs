//! The order example's `shipping` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_order::run("shipping").await
}
