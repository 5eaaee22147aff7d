//! Confinement on Linux. The init confines itself once, and every process that it starts inherits that.

mod broker;
mod filter;
mod mounts;
mod namespaces;

use std::fs::File;
use std::io;
use std::sync::Arc;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};
pub(super) use namespaces::{cover_inside, fork_apart};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

use self::broker::Broker;
use super::init::Ready;
use crate::wire::{Fault, Jail, Setup};

/// Confines this process, which is already in its new namespaces if the jail has a view.
pub(super) fn confine(setup: &Setup, jail: &Jail, every_id: bool) -> Result<Ready, Fault> {
    let mut spaces = Vec::new();
    if let Some(view) = &jail.view {
        mounts::enter(view)?;
        if jail.offline {
            namespaces::raise_loopback().map_err(refused("raising loopback"))?;
        }
        for space in ["/proc/self/ns/user", "/proc/self/ns/mnt"] {
            spaces.push(File::open(space).map_err(refused(space))?.into());
        }
    }
    let mut ready = Ready::unconfined(setup)?;
    drop_privileges(every_id).map_err(Fault::of("dropping privileges"))?;
    ready.landlock = match restrict_files(jail) {
        Ok(()) => true,
        Err(_) if jail.view.is_some() => false,
        Err(error) => return Err(Fault::of("Landlock, as of Linux 6.2, is not available either")(error)),
    };
    filter::deny(jail).map_err(Fault::of("seccomp"))?;
    if jail.view.is_none() {
        let broker = Arc::new(Broker::new(jail, ready.fds.first()));
        broker.clone().start().map_err(Fault::of("seccomp's notifications"))?;
        ready.confinement = broker;
    }
    ready.fds.extend(spaces);
    Ok(ready)
}

/// For `map_err`, where a failure means that namespaces cannot be used here.
fn refused<E: Into<io::Error>>(doing: &str) -> impl FnOnce(E) -> Fault {
    move |error| Fault::Refused(format!("{doing}: {}", error.into()))
}

fn drop_privileges(every_id: bool) -> rustix::io::Result<()> {
    // Root expects to work in a checkout that another user owns. The mounts still decide what it can write.
    let over_files = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let kept = if every_id { over_files } else { CapabilitySet::empty() };
    set_no_new_privs(true)?;
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() })?;
    // Commands cannot then read this process's memory or take its sockets.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)
}

fn restrict_files(jail: &Jail) -> Result<(), RulesetError> {
    // Before version 3, Landlock cannot stop a truncation; before 2, it breaks every rename between folders.
    let (least, best) = (if jail.view.is_some() { ABI::V2 } else { ABI::V3 }, ABI::V9);
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(least))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(best))?
        .scope(Scope::from_all(best))?
        .create()?
        .add_rules(path_beneath_rules(&jail.read, AccessFs::from_read(best)))?
        .add_rules(path_beneath_rules(&jail.write, AccessFs::from_all(best)))?
        .restrict_self()
        .map(drop)
}

/// The value of a raw system call, or its error.
fn checked(returned: impl Into<i64>) -> io::Result<i64> {
    Some(returned.into()).filter(|value| *value >= 0).ok_or_else(io::Error::last_os_error)
}
