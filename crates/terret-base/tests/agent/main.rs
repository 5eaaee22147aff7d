//! The loop, and the rows that decide what it may do and show.

#![allow(clippy::unwrap_used)]

mod commands;
mod policy;
mod redactor;
mod rules;
mod support;
mod turns;

use terret_base as _;
