//! Creates and upgrades the service's schema.

use super::{Store, schema_of, text_literal};
use crate::Error;

/// Version N of the tables is the first N of these. A released one never changes.
pub(super) const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_tables.sql"),
    include_str!("../../migrations/0002_plain_events.sql"),
    include_str!("../../migrations/0003_monitor.sql"),
    include_str!("../../migrations/0004_traces.sql"),
    include_str!("../../migrations/0005_lz4.sql"),
];

const CREATE: &str = "create schema if not exists @; create table @.format as select 0 as version";

impl Store {
    /// All in one transaction, under a lock that ends with it, so that replicas may start
    /// together, also through a pooler. Tables that are current need no right to create any.
    pub(crate) async fn migrate(&self) -> Result<(), Error> {
        let mut tx = self.begin().await?;
        let lock = "select pg_advisory_xact_lock(hashtextextended($1, 0))";
        sqlx::query(lock).bind(&self.schema).execute(&mut *tx).await?;

        let exists =
            "select exists (select from pg_tables where schemaname = $1 and tablename = 'format')";
        if !sqlx::query_scalar(exists).bind(&self.schema).fetch_one(&mut *tx).await? {
            sqlx::raw_sql(self.sql(CREATE)).execute(&mut *tx).await?;
        }
        let version = sqlx::query_scalar(self.sql("select version from @.format"));
        let (found, known): (i32, _) =
            (version.fetch_one(&mut *tx).await?, MIGRATIONS.len() as i32);
        if found > known {
            return Err(Error::NewerTables { schema: self.schema.clone(), found, known });
        }
        for (version, migration) in (1..).zip(MIGRATIONS).filter(|&(version, _)| version > found) {
            sqlx::raw_sql(self.sql(migration)).execute(&mut *tx).await?;
            sqlx::query(self.sql("update @.format set version = $1"))
                .bind(version)
                .execute(&mut *tx)
                .await?;
        }
        Ok(tx.commit().await?)
    }
}

/// What [`Store::migrate`] does, and grants to `role`, as one statement for an administrator.
pub(crate) fn script(service: &str, role: &str) -> String {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, migration)| {
        format!(
            "    if (select version from @.format) < {version} then execute $migration$\n\
             {migration}\nupdate @.format set version = {version};\n$migration$; end if;\n"
        )
    });
    let script = format!(
        include_str!("provision.sql"),
        role = text_literal(role),
        create = CREATE,
        known = MIGRATIONS.len(),
        migrations = migrations.collect::<Vec<_>>().join("\n"),
    );
    script.replace('@', &schema_of(service))
}
