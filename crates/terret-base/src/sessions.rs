//! The row that opens sessions on the store.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use terret_core::kernel::Shutdown;
use terret_core::log::Store;
use terret_core::prelude::*;
use terret_core::session::Sessions;

/// Opens and closes sessions.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct SessionsRow {
    /// A session that logs nothing for this long lets go of its conversation, and reads it back at its next turn.
    idle_seconds: NonZeroU32,
}

impl Default for SessionsRow {
    fn default() -> Self {
        Self { idle_seconds: const { NonZeroU32::new(300).unwrap() } }
    }
}

#[async_trait]
impl Plugin for SessionsRow {
    const NAME: &str = "Terret::Sessions";
    const PROVIDES: &[Service] = &[Service::of::<Sessions>()];
    const NEEDS: &[Service] = &[Service::of::<dyn Store>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let sessions = Arc::new(Sessions::new(ctx.clone(), ctx.get()?));
        ctx.provide(sessions.clone())?;
        ctx.wrap(CloseAll(sessions.clone()));
        ctx.spawn(rest_the_idle(sessions, Duration::from_secs(self.idle_seconds.get().into())));
        Ok(())
    }
}

terret_core::register!(SessionsRow);

struct CloseAll(Arc<Sessions>);

#[async_trait]
impl Wrap<Shutdown> for CloseAll {
    async fn wrap(&self, shutdown: Shutdown, next: Next<'_, Shutdown>) {
        self.0.close_all().await;
        next.run(shutdown).await;
    }
}

async fn rest_the_idle(sessions: Arc<Sessions>, period: Duration) {
    let mut heads = HashMap::new();
    loop {
        tokio::time::sleep(period).await;
        let open = sessions.all();
        open.iter().filter(|session| heads.get(session.id()) == Some(&session.head())).for_each(Session::rest);
        heads = open.iter().map(|session| (session.id().clone(), session.head())).collect();
    }
}
