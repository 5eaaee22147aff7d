//! Builds a sandbox's file system: an empty root, with only what is named.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, FsPickFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags,
};

use super::{checked, refused};
use crate::policy::within;
use crate::wire::{Fault, Mount, Source};

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("ptmx", "pts/ptmx"),
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
];
pub(super) const WRITABLE: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub(super) const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

/// What is about to be put in place: mounts that are not yet attached, and links.
struct Parts {
    trees: Vec<(PathBuf, OwnedFd)>,
    links: Vec<(PathBuf, PathBuf)>,
}

/// Makes these mounts the root of this process, a base. Gives the device and inode of each that is the host's.
///
/// Every source is taken first, and attached only once the host's tree has gone. So a link that a command left in a
/// writable folder can lead nowhere but into the sandbox.
pub(super) fn enter(mounts: &[Mount]) -> Result<BTreeMap<PathBuf, (u64, u64)>, Fault> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).map_err(refused("mounting"))?;
    let mut parts = Parts::of_the_kernel()?;
    parts.add_devices().map_err(refused("mounting /dev"))?;
    let mut placed = BTreeMap::new();
    for (at, source) in mounts {
        parts.add(at, source)?;
        if let (Source::Host { .. } | Source::Layered { .. }, Some((_, tree))) = (source, parts.trees.last()) {
            placed.insert(at.clone(), identity(tree).map_err(Fault::of(at.display()))?);
        }
    }
    let root = swap_root().map_err(refused("changing the root"))?;
    parts.place()?;
    restrict(&root, READ_ONLY, 0).map_err(Fault::of("/"))?;
    Ok(placed)
}

/// In a copy of a base's mounts, replaces those that a session must not share: `/proc`, terminals and scratch space.
pub(super) fn make_own(mounts: &[Mount]) -> Result<(), Fault> {
    let scratch = mounts.iter().filter(|(_, source)| matches!(source, Source::Scratch));
    let scratch: Vec<_> = scratch.map(|(at, _)| at.clone()).collect();
    let (mut parts, mut carried) = (Parts::of_the_kernel()?, Vec::new());
    for (at, source) in mounts.iter().filter(|(at, _)| within(at, &scratch)) {
        match source {
            Source::Scratch | Source::Link(_) => parts.add(at, source)?,
            _ if within(at, &carried) => {}
            // The new scratch space would hide it. A copy keeps its restrictions, and all that is mounted in it.
            _ => {
                parts.add(at, &Source::Host { path: at.clone(), writable: true })?;
                carried.push(at.clone());
            }
        }
    }
    parts.place()
}

/// An overlay remembers the names that it did not find, even once the host has made them. This makes it forget.
pub(in crate::helper) fn refresh(mounts: &[Mount]) {
    for (at, _) in mounts.iter().filter(|(_, source)| matches!(source, Source::Layered { .. })) {
        // It fails where the layer could not be mounted, and then nothing is remembered.
        let _ = mount::fspick(CWD, at, FsPickFlags::FSPICK_CLOEXEC).and_then(mount::fsconfig_reconfigure);
    }
}

impl Parts {
    fn of_the_kernel() -> Result<Self, Fault> {
        let terminals = new("devpts", &[("ptmxmode", Some("0666".as_ref()))], MountAttrFlags::MOUNT_ATTR_NOSUID);
        let terminals = terminals.map_err(refused("mounting /dev/pts"))?;
        // Root could change the host's kernel through a writable /proc, with no capability at all.
        let processes = new("proc", &[], READ_ONLY).map_err(refused("mounting /proc"))?;
        Ok(Self { trees: vec![("/proc".into(), processes), ("/dev/pts".into(), terminals)], links: Vec::new() })
    }

    fn add_devices(&mut self) -> io::Result<()> {
        for device in DEVICES.map(|name| Path::new("/dev").join(name)).into_iter().filter(|device| device.exists()) {
            let tree = copy(&device, MountAttrFlags::MOUNT_ATTR_RDONLY)?;
            self.trees.push((device, tree));
        }
        self.links.extend(DEVICE_LINKS.map(|(name, to)| (Path::new("/dev").join(name), to.into())));
        Ok(())
    }

    fn add(&mut self, at: &Path, source: &Source) -> Result<(), Fault> {
        let tree = match source {
            Source::Host { path, writable } => copy(path, if *writable { WRITABLE } else { READ_ONLY }),
            Source::Scratch => new("tmpfs", &[("mode", Some("1777".as_ref()))], WRITABLE),
            Source::Layered { path, layer } => layered(path, layer).or_else(|_| copy(path, READ_ONLY)),
            Source::Link(to) => {
                self.links.push((at.into(), to.clone()));
                return Ok(());
            }
        };
        self.trees.push((at.into(), tree.map_err(Fault::of(at.display()))?));
        Ok(())
    }

    fn place(self) -> Result<(), Fault> {
        for (at, tree) in self.trees {
            make_place(&at, &tree).and_then(|()| attach(&tree, &at)).map_err(Fault::of(at.display()))?;
        }
        for (at, to) in self.links {
            // A link in the private home is still there from the last time.
            let _ = make_parent(&at).and_then(|()| std::os::unix::fs::symlink(to, &at));
        }
        Ok(())
    }
}

fn swap_root() -> io::Result<OwnedFd> {
    let root = new("tmpfs", &[("mode", Some("0755".as_ref()))], WRITABLE)?;
    attach(&root, "/dev".as_ref())?;
    rustix::process::fchdir(&root)?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    rustix::process::chdir("/")?;
    Ok(root)
}

fn layered(path: &Path, layer: &Path) -> io::Result<OwnedFd> {
    let (upper, work) = (layer.join("upper"), layer.join("work"));
    // `volatile` spares a sync of the whole disk at the end, and leaves a marker that bars the next mount.
    let _ = fs::remove_dir_all(work.join("work/incompat"));
    [&upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
    let folders = [("lowerdir", Some(path)), ("upperdir", Some(&*upper)), ("workdir", Some(&*work))];
    new("overlay", &[&folders[..], &[("userxattr", None), ("volatile", None)]].concat(), WRITABLE)
}

/// A new file system, not yet attached.
fn new(kind: &str, options: &[(&str, Option<&Path>)], flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (name, value) in options {
        match value {
            Some(value) => mount::fsconfig_set_string(&context, *name, *value)?,
            None => mount::fsconfig_set_flag(&context, *name)?,
        }
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

/// A copy of the mounts at and under a path, not yet attached.
fn copy(path: &Path, flags: MountAttrFlags) -> io::Result<OwnedFd> {
    copy_in(CWD, path, flags)
}

pub(super) fn copy_in(folder: BorrowedFd<'_>, path: &Path, flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(folder, path, how | OpenTreeFlags::AT_EMPTY_PATH)?;
    restrict(&tree, flags, libc::AT_RECURSIVE)?;
    Ok(tree)
}

fn restrict(tree: &OwnedFd, flags: MountAttrFlags, reach: libc::c_int) -> io::Result<()> {
    // A `struct mount_attr` that sets these flags, and changes nothing else.
    let change: [u64; 4] = [flags.bits().into(), 0, 0, 0];
    let (fd, at) = (tree.as_raw_fd(), libc::AT_EMPTY_PATH | reach);
    // SAFETY: the path is terminated, and the size is that of the structure.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), at, &raw const change, size_of_val(&change))
    })
    .map(drop)
}

fn attach(tree: &OwnedFd, at: &Path) -> io::Result<()> {
    attach_in(CWD, at, tree)
}

pub(super) fn attach_in(folder: BorrowedFd<'_>, at: &Path, tree: &OwnedFd) -> io::Result<()> {
    let by_descriptor = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(tree.as_fd(), "", folder, at, by_descriptor)?)
}

pub(super) fn identity(file: &OwnedFd) -> io::Result<(u64, u64)> {
    Ok(rustix::fs::fstat(file).map(|found| (found.st_dev, found.st_ino))?)
}

fn make_place(at: &Path, tree: &OwnedFd) -> io::Result<()> {
    match FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode) {
        FileType::Directory => fs::create_dir_all(at),
        _ if at.exists() => Ok(()),
        _ => make_parent(at).and_then(|()| File::create(at)).map(drop),
    }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
