//! The owner of the `wide` saga's steps, as a process that a test can kill.

use std::time::Duration;

use gavotte::{Service, Step, Tx, Undo, decline, defer};
use gavotte_e2e::wide::{self, Did, NoStock, Pack, Seal, Unpack};

struct Packer;

async fn note(tx: &mut Tx, id: &str, step: &str, detail: &str) -> sqlx::Result<()> {
    let insert = sqlx::query("insert into effects (id, step, detail) values ($1, $2, $3)");
    insert.bind(id).bind(step).bind(detail).execute(tx).await.map(drop)
}

impl wide::Depot for Packer {
    async fn pack(&self, tx: &mut Tx, saga: Pack) -> Step<Did, NoStock> {
        if saga.item.count == 0 {
            // It declines after all the others, so that none of them is merely withdrawn.
            let packed = sqlx::query_scalar("select count(*) from effects where id = $1");
            let packed: i64 = packed.bind(&saga.id).fetch_one(tx).await?;
            return match packed as usize + 1 == saga.basket.lines.len() {
                true => decline(NoStock { missing: saga.index as i32 }),
                false => defer(Duration::from_millis(100)),
            };
        }
        let what = format!("{}:{}x{}", saga.index, saga.item.count, saga.item.sku);
        note(tx, &saga.id, "pack", &what).await?;
        Ok(Did { what })
    }

    async fn unpack(&self, tx: &mut Tx, saga: Unpack) -> Undo {
        Ok(note(tx, &saga.id, "unpack", &saga.pack_result.what).await?)
    }

    async fn seal(&self, tx: &mut Tx, saga: Seal) -> Step<Did> {
        let packed: Vec<String> = saga.pack_result.into_iter().map(|did| did.what).collect();
        note(tx, &saga.id, "seal", &packed.join(" ")).await?;
        Ok(Did { what: "seal".into() })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), gavotte::Error> {
    let mut service = Service::from_env("depot").await?;
    service.serve(wide::depot(Packer)).await?;
    service.run().await
}
