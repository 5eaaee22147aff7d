//! Where session logs are kept.

mod sqlite;

use std::sync::Arc;

use terret_core::log::{MemoryStore, Store};
use terret_core::prelude::*;

/// Keeps sessions in memory, until the process ends.
#[derive(Deserialize, JsonSchema)]
struct Memory {}

#[async_trait]
impl Plugin for Memory {
    const NAME: &str = "Terret::Store::Memory";
    const PROVIDES: &[Service] = &[Service::of::<dyn Store>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.provide::<dyn Store>(Arc::new(MemoryStore::default()))?;
        Ok(())
    }
}

terret_core::register!(Memory);
