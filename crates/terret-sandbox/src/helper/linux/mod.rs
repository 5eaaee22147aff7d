//! Confinement on Linux. The init confines itself once, and every process that it starts inherits that.

mod broker;
mod covers;
mod filter;
mod mounts;
mod namespaces;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};
pub(super) use mounts::refresh;
pub(super) use namespaces::{cover_inside, fork_apart, fork_base};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

use self::broker::Broker;
use super::init::Ready;
use super::launcher::Base;
use crate::wire::{Fault, Jail, Mount, Setup};

/// Makes a base of this process, which is already in its new namespaces.
pub(super) fn enter_base(mounts: Vec<Mount>, kept: Vec<OwnedFd>) -> Result<Base, Fault> {
    let every_id = namespaces::has_every_id();
    let placed = mounts::enter(&mounts)?;
    Ok(Base { mounts, placed, every_id, kept })
}

/// Confines this process, which is already in its new namespaces if it has a base.
pub(super) fn confine(setup: &Setup, jail: &Jail, base: Option<&Base>) -> Result<Ready, Fault> {
    let mut space = None;
    if let Some(base) = base {
        covers::check_places(base)?;
        mounts::make_own(&base.mounts)?;
        covers::apply(base, &jail.covers)?;
        mounts::refresh(&base.mounts);
        if jail.offline {
            namespaces::raise_loopback().map_err(refused("raising loopback"))?;
        }
        space = Some(File::open("/proc/self/ns/mnt").map_err(refused("opening the mount namespace"))?);
    }
    let mut ready = Ready::unconfined(setup)?;
    ready.apart = base.is_some();
    drop_privileges(base.is_some_and(|base| base.every_id)).map_err(Fault::of("dropping privileges"))?;
    ready.landlock = match restrict_files(jail, base.is_some()) {
        Ok(()) => true,
        Err(_) if base.is_some() => false,
        Err(error) => return Err(Fault::of("Landlock, as of Linux 6.2, is not available either")(error)),
    };
    filter::deny(jail, base.is_none()).map_err(Fault::of("seccomp"))?;
    if base.is_none() {
        let broker = Arc::new(Broker::new(jail, ready.fds.first()));
        broker.clone().start().map_err(Fault::of("seccomp's notifications"))?;
        ready.confinement = broker;
    }
    ready.fds.extend(space.map(OwnedFd::from));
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

fn restrict_files(jail: &Jail, has_mounts: bool) -> Result<(), RulesetError> {
    // Before version 3, Landlock cannot stop a truncation; before 2, it breaks every rename between folders.
    let (least, best) = (if has_mounts { ABI::V2 } else { ABI::V3 }, ABI::V9);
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
