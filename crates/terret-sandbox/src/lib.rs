//! Where a Terret agent's commands run: a native sandbox, Docker, or the host.
//!
//! Each of the three rows provides [`Sandbox`](terret_core::seam::Sandbox):
//!
//! | Plugin | Commands run |
//! |---|---|
//! | `Terret::Sandbox::Native` | confined by the operating system, with the host's toolchains |
//! | `Terret::Sandbox::Docker` | in a container for each session |
//! | `Terret::Exec::SandboxNone` | on the host, unconfined |
//!
//! The two that confine share all but the enforcing. A *policy* says which paths and hosts are granted. Around each
//! command the *watch* finds what must be hidden or closed inside those paths, and undoes what could not be prevented.
//! The *proxy* is the only way out. A *backend* starts a sandbox that enforces all this, and is asked for another if it
//! dies.
//!
//! Processes on this machine are started by helpers, which are the running executable itself, entered before `main`.
//! So a program that links this crate needs no setup, but it must be an executable, not a library that another loads.

mod docker;
mod enclosure;
mod helper;
mod local;
mod native;
mod none;
mod policy;
mod proxy;
mod row;
mod watch;
mod wire;
