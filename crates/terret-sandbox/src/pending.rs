//! Rows whose sandboxes are not built yet. They mount, and run nothing.

use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::seam::{Enclosure, Sandbox, SandboxError};

macro_rules! pending {
    ($plugin:ident { $($field:ident),* }) => {
        /// Refuses every command.
        #[derive(Deserialize, JsonSchema)]
        struct $plugin { $($field: Option<String>),* }

        #[async_trait]
        impl Plugin for $plugin {
            const NAME: &str = concat!("Terret::Sandbox::", stringify!($plugin));
            const PROVIDES: &[Service] = &[Service::of::<dyn Sandbox>()];

            async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
                ctx.provide::<dyn Sandbox>(Arc::new(self))?;
                Ok(())
            }
        }

        #[async_trait]
        impl Sandbox for $plugin {
            fn describe(&self) -> String {
                Self::NAME.into()
            }

            fn isolates(&self) -> bool {
                true
            }

            async fn start(&self, _: &Session) -> Result<Arc<dyn Enclosure>, SandboxError> {
                Err(SandboxError::Start("it is not built yet; use Terret::Exec::SandboxNone".into()))
            }
        }

        terret_core::register!($plugin);
    };
}

pending!(Native { network });
pending!(Docker { image, network });
