//! The `Terret::Models` row, driven through whole turns against servers on loopback.
#![allow(clippy::unwrap_used)]

mod chat_calls;
mod chat_reasoning;
mod endings;
mod errors;
mod keys;
mod listing;
mod llama;
mod messages;
mod prefixes;
mod requests;
mod responses;
mod rewording;
mod rig;
mod routing;
mod splits;
mod streams;

use terret_base as _;
use terret_providers as _;
