//! The order example's `orders` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_order::run("orders").await
}
