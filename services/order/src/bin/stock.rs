//! The order example's `stock` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_order::run("stock").await
}
