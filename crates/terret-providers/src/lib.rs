//! Terret's model providers: Chat Completions, Anthropic Messages and OpenAI Responses.
//!
//! There is one adapter for each protocol, and what differs between providers is data: the catalog, a profile's
//! additions to it, a provider's own model listing, and what its errors have taught. A request goes this way:
//!
//! | Module | Decides |
//! |---|---|
//! | `routing` | which provider and model a session means |
//! | `keys` | which key, if any, that provider's origin gets |
//! | `wire` | what bytes are sent, and what the events that come back mean |
//! | `remote` | the HTTP exchange, its time limits, and what kind of failure an error is |
//!
//! A program links the crate with `use terret_providers as _;`. The `Terret::Models` row also provides
//! [`Providers`], for listing models and storing keys.

mod config;
mod keys;
mod plugin;
mod private_file;
mod remote;
mod routing;
mod wire;

pub use config::Price;
pub use keys::KeyError;
pub use routing::{ModelSummary, ProviderSummary, Providers};
