//! Where a Terret agent's commands run: a native sandbox, Docker, or the host.
#![allow(dead_code)]

mod helper;
mod local;
mod none;
mod pending;
mod wire;
