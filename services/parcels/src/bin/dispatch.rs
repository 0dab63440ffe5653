//! The parcels example's `dispatch` service.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    gavotte_parcels::run("dispatch").await
}
