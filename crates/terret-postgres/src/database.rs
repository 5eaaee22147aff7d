//! The pool, and riding out an outage.
//!
//! Every operation is one statement that is safe to repeat. So a lost connection needs only another try, and a node
//! that freezes is never inside a transaction, holding locks.

use std::error::Error;
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use futures::StreamExt;
use terret_core::log::StoreError;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::target::Target;

/// The version of the stored format, kept in `terret_format`.
const FORMAT: i32 = 1;
/// How long a new connection may take.
const CONNECTING: Duration = Duration::from_secs(10);
/// A database that has never answered is more likely misnamed than restarting, and is waited for this long.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
/// The wait between two tries.
pub(crate) const PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Each message follows the name of the database.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// Trying again may help.
    #[error("cannot be reached ({0}); check that it is running, and the `url` of the `store` row")]
    Away(String),
    #[error("cannot be used ({0}); check the server's log, and the `url` of the `store` row")]
    Refused(String),
    #[error("has format {0}, which is newer than this Terret's ({FORMAT}), and was left as it is; upgrade Terret")]
    Newer(i32),
}

pub(crate) struct Database {
    target: Target,
    pool_size: usize,
    pub(crate) patience: Duration,
    tls: OnceCell<MakeRustlsConnect>,
    /// Made on first use, once the tables are known to be there.
    pool: OnceCell<Pool>,
}

impl Database {
    pub(crate) fn new(target: Target, pool_size: usize, patience: Duration) -> Self {
        Self { target, pool_size, patience, tls: OnceCell::new(), pool: OnceCell::new() }
    }

    /// Runs a statement, again if need be. After an error, it may or may not have taken effect.
    pub(crate) async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, StoreError> {
        let deadline = Instant::now() + if self.pool.initialized() { self.patience } else { FIRST_PATIENCE };
        loop {
            match self.attempt(sql, params).await {
                Err(Fault::Away(_)) if Instant::now() < deadline => sleep(PAUSE).await,
                outcome => return outcome.map_err(|fault| self.explain(fault)),
            }
        }
    }

    /// Runs `work` on a connection of its own, until either ends. `notified` is given each notification's payload.
    pub(crate) async fn dedicated<T>(
        &self,
        notified: impl Fn(&str),
        work: impl AsyncFnOnce(&Client) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (client, mut connection) = timeout(CONNECTING, self.target.config.connect(self.tls().await?)).await??;
        let messages = async {
            let mut messages = futures::stream::poll_fn(|cx| connection.poll_message(cx));
            while let Some(message) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message? {
                    notified(notification.payload());
                }
            }
            Err(Fault::Away("it closed the connection".into()))
        };
        tokio::select! { outcome = work(&client) => outcome, outcome = messages => outcome }
    }

    /// Gives the database's name if it can be used, and changes nothing.
    pub(crate) async fn check(&self) -> Result<String, StoreError> {
        let checked = self.dedicated(|_| {}, has_tables).await;
        checked.map(|_| self.target.name.clone()).map_err(|fault| self.explain(fault))
    }

    pub(crate) fn close(&self) {
        self.pool.get().inspect(|pool| pool.close());
    }

    /// Whether it has been reached, and not closed since.
    pub(crate) fn is_open(&self) -> bool {
        self.pool.get().is_some_and(|pool| !pool.is_closed())
    }

    pub(crate) fn explain(&self, fault: Fault) -> StoreError {
        StoreError::Unavailable(format!("the session database {} {fault}", self.target.name))
    }

    async fn attempt(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Fault> {
        let pool = timeout(CONNECTING, self.pool.get_or_try_init(|| self.make_pool())).await??;
        let client = timeout(self.patience, pool.get()).await??;
        let run = async { client.query(&client.prepare_cached(sql).await?, params).await };
        let outcome = async { Ok(timeout(self.patience, run).await??) }.await;
        if matches!(outcome, Err(Fault::Away(_))) {
            drop(Object::take(client));
        }
        outcome
    }

    async fn make_pool(&self) -> Result<Pool, Fault> {
        let manager = Manager::new(self.target.config.clone(), self.tls().await?);
        let pool = Pool::builder(manager).max_size(self.pool_size).build();
        let pool = pool.map_err(|error| Fault::Refused(error.to_string()))?;
        let client = pool.get().await?;
        if !has_tables(&client).await? {
            match client.batch_execute(include_str!("schema.sql")).await {
                Err(error) if error.code() != Some(&SqlState::DUPLICATE_TABLE) => return Err(error.into()),
                _made_here_or_by_another_node => {}
            }
        }
        Ok(pool)
    }

    async fn tls(&self) -> Result<MakeRustlsConnect, Fault> {
        let tls = self.tls.get_or_try_init(|| async { self.target.trust.connector() }).await;
        tls.cloned().map_err(|error| Fault::Refused(error.to_string()))
    }
}

/// Tells a database of this format from one without Terret's tables, and refuses any other.
async fn has_tables(client: &Client) -> Result<bool, Fault> {
    let about =
        "SELECT current_setting('server_version_num')::int4 >= 140000, to_regclass('terret_format') IS NOT NULL";
    let about = client.query_one(about, &[]).await?;
    if !about.get::<_, bool>(0) {
        return Err(Fault::Refused("it is older than Postgres 14".into()));
    } else if !about.get::<_, bool>(1) {
        return Ok(false);
    }
    match client.query_one("SELECT version FROM terret_format", &[]).await?.try_get(0)? {
        FORMAT => Ok(true),
        format => Err(Fault::Newer(format)),
    }
}

/// The driver's errors say little without their sources.
pub(crate) fn with_causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let (passing, message) = match error.as_db_error() {
            // A broken connection, a rollback, a shutdown or start-up, no free slot, or a primary turned standby.
            Some(db) => (
                ["08", "40", "57P", "53300", "25006"].iter().any(|c| db.code().code().starts_with(c)),
                db.message().into(),
            ),
            None => {
                // TLS reports a bad certificate as invalid data.
                let io = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
                (
                    error.is_closed() || io.is_some_and(|io| io.kind() != std::io::ErrorKind::InvalidData),
                    with_causes(&error),
                )
            }
        };
        if passing { Self::Away(message) } else { Self::Refused(message) }
    }
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            error => Self::Refused(error.to_string()),
        }
    }
}

impl From<tokio::time::error::Elapsed> for Fault {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Away("it did not answer in time".into())
    }
}
