//! The parcels example's `intake` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_parcels::run("intake").await
}
