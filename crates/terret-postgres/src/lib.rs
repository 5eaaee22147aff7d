//! A Postgres session store, for several Terret nodes that share their sessions.
//!
//! Postgres decides everything that the nodes must agree on. A node is alive while one of its connections holds an
//! advisory lock, which the server takes away when the node dies or falls silent. A session names the node that
//! drives it and that claim's token, and can be claimed again once the node is not alive. Each append is one
//! statement that checks the token, so a node that has been replaced can add nothing.
//!
//! Link the crate with `use terret_postgres as _;`, and patch the `store` row:
//!
//! ```yaml
//! rows:
//!   - id: store
//!     plugin: Terret::Store::Postgres
//!     config: { url: !env DATABASE_URL }
//! ```

mod changes;
mod database;
mod presence;
mod store;
mod target;
mod tls;
mod writer;

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use changes::Changes;
use database::Database;
use presence::Presence;
use store::{Node, PostgresStore};
use target::{BadUrl, Target};
use terret_core::kernel::{Finding, Host};
use terret_core::log::Store;
use terret_core::prelude::*;

/// Keeps sessions in Postgres 14 or later, where any number of nodes can share them.
#[derive(Deserialize, JsonSchema)]
struct Postgres {
    /// `postgres://user:password@host/database`, with `sslmode` and `sslrootcert` as for libpq.
    url: String,
    /// The most connections for queries. A node has up to two more, however many sessions it drives.
    #[serde(default = "count::<8>")]
    pool_size: NonZeroU16,
    /// How long a frozen or cut-off node keeps its sessions, in seconds.
    #[serde(default = "count::<5>")]
    lease_seconds: NonZeroU16,
    /// How long to wait for a database that has gone away, in seconds.
    #[serde(default = "count::<30>")]
    outage_seconds: NonZeroU16,
}

fn count<const N: u16>() -> NonZeroU16 {
    const { NonZeroU16::new(N).unwrap() }
}

fn seconds(count: NonZeroU16) -> Duration {
    Duration::from_secs(count.get().into())
}

impl Postgres {
    fn database(&self, host: &Host) -> Result<Database, BadUrl> {
        Ok(Database::new(Target::parse(&self.url, host)?, self.pool_size.get().into(), seconds(self.outage_seconds)))
    }
}

#[async_trait]
impl Plugin for Postgres {
    const NAME: &str = "Terret::Store::Postgres";
    const PROVIDES: &[Service] = &[Service::of::<dyn Store>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let presence = Presence::new(seconds(self.lease_seconds));
        let changes = Changes::new(presence.id);
        let node = Arc::new(Node { database: self.database(ctx.host())?, presence, changes, pens: Default::default() });
        ctx.provide::<dyn Store>(Arc::new(PostgresStore(node.clone())))?;
        let ending = node.clone();
        ctx.on_end(async move { ending.database.close() });
        ctx.spawn(async move {
            let Node { database, presence, changes, .. } = &*node;
            tokio::join!(presence.keep(database), changes.listen(database), changes.announce(database));
        });
        Ok(())
    }

    async fn diagnose(self, host: &Host) -> Vec<Finding> {
        let checked = async { Ok::<_, BoxError>(self.database(host)?.check().await?) };
        vec![match checked.await {
            Ok(name) => Finding::Ready(format!("sessions are kept in Postgres at {name}")),
            Err(error) => Finding::Unavailable(error.to_string()),
        }]
    }
}

terret_core::register!(Postgres);
