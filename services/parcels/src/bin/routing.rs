//! The parcels example's `routing` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_parcels::run("routing").await
}
