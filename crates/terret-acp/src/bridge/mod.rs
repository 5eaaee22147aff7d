//! Services in a session's scope that work by asking its clients.

mod audience;
mod files;
mod freshness;
mod interview;
mod permission;
mod terminal;

pub(crate) use audience::Audience;
