//! Mounts over the paths that commands must not read or change.
//!
//! A command can rename the folders above a mount, in the private home or in scratch space. A path then leads
//! elsewhere, and a cover would miss. So each is found from a descriptor of its mount, once that has been checked.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};

use super::mounts::{READ_ONLY, WRITABLE, attach_in, copy_in, identity};
use crate::helper::launcher::Base;
use crate::wire::{Bind, Fault};

/// Fails unless every mount is where the base put it. Only one that lies in another can be moved for all sandboxes.
pub(super) fn check_places(base: &Base) -> Result<(), Fault> {
    let nested = |at: &&PathBuf| at.ancestors().skip(1).any(|outer| base.placed.contains_key(outer));
    base.placed.keys().filter(nested).try_for_each(|at| open_place(base, at).map(drop))
}

/// A path that has gone meanwhile needs no cover.
pub(super) fn apply(base: &Base, binds: &[Bind]) -> Result<(), Fault> {
    for Bind { from, to, writable } in binds {
        let placed = to.ancestors().find(|at| base.placed.contains_key(*at));
        let Some((at, inside)) = placed.and_then(|at| Some((at, to.strip_prefix(at).ok()?))) else { continue };
        let (place, flags) = (open_place(base, at)?, if *writable { WRITABLE } else { READ_ONLY });
        let tree = if from == to { copy_in(place.as_fd(), inside, flags) } else { copy_in(CWD, from, flags) };
        if let Err(error) = tree.and_then(|tree| attach_in(place.as_fd(), inside, &tree))
            && rustix::fs::statat(&place, inside, AtFlags::EMPTY_PATH).is_ok()
        {
            return Err(Fault::of(format_args!("covering {}", to.display()))(error));
        }
    }
    Ok(())
}

fn open_place(base: &Base, at: &Path) -> Result<OwnedFd, Fault> {
    let place = rustix::fs::open(at, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    place.filter(|place| identity(place).ok().as_ref() == base.placed.get(at)).ok_or_else(|| Fault::Moved(at.into()))
}
