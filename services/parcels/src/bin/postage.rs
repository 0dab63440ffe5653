//! The parcels example's `postage` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_parcels::run("postage").await
}
