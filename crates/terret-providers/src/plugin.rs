use std::collections::BTreeMap;
use std::sync::Arc;

use terret_core::kernel::{Finding, Host};
use terret_core::model::Models;
use terret_core::prelude::*;

use crate::config::{ModelSettings, ProviderConfig};
use crate::routing::{Providers, Roster, offer_options};

/// Connects sessions to language models, over Chat Completions, Anthropic Messages or OpenAI Responses.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct ModelsRow {
    /// Which model does what.
    model: ModelSettings,
    /// Providers to add to the catalog, and changes to those in it, by name.
    providers: BTreeMap<String, ProviderConfig>,
}

#[async_trait]
impl Plugin for ModelsRow {
    const NAME: &str = "Terret::Models";
    const PROVIDES: &[Service] = &[Service::of::<dyn Models>(), Service::of::<Providers>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let roster = Roster::new(self.model, self.providers)?;
        roster.keep_secrets(ctx.host());
        let providers = Arc::new(Providers::new(ctx, roster));
        offer_options(ctx, &providers);
        ctx.provide::<dyn Models>(providers.clone())?;
        ctx.provide(providers)?;
        Ok(())
    }

    async fn diagnose(self, host: &Host) -> Vec<Finding> {
        match Roster::new(self.model, self.providers) {
            Ok(roster) => roster.diagnose(host),
            Err(error) => vec![Finding::Unavailable(error.to_string())],
        }
    }
}

terret_core::register!(ModelsRow);
