//! Takes files from one snapshot's state to another's. A file that is in neither state is left alone.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use super::report::{Fate, Report};
use super::snapshot::{Body, Folder, Found, Node, Pack, Shape};

/// One path to take from one state to the other.
pub(super) struct Move<'a> {
    /// From the snapshot's folder.
    pub(super) path: &'a Path,
    pub(super) from: Option<Node>,
    pub(super) to: Option<Node>,
}

/// `moves` has each folder before what it holds, and `pack` holds the contents to go to. Running it again after an
/// interruption finishes the work.
pub(super) fn restore(base: &Path, root: &Folder, pack: &Pack, moves: &[Move<'_>], report: &mut Report) {
    let mut pass = |step: &Move<'_>, work: &dyn Fn(&Place<'_>) -> io::Result<Option<Fate>>| {
        let fate = match Place::at(root, step.path) {
            Ok(place) => work(&place).unwrap_or_else(|error| Some(Fate::Failed(error.to_string()))),
            // Its folder has gone, or is now something else.
            Err(_) => step.to.map(|_| Fate::ChangedSince),
        };
        if let Some(fate) = fate {
            report.add(base.join(step.path), fate);
        }
    };
    moves.iter().rev().filter(|step| step.clears()).for_each(|step| pass(step, &|place| place.clear(step)));
    moves.iter().for_each(|step| step.to.into_iter().for_each(|to| pass(step, &|place| place.fill(step, &to, pack))));
    // A folder's mode comes last, as it may forbid writing.
    for step in moves.iter().rev() {
        step.to.filter(is_folder).into_iter().for_each(|to| pass(step, &|place| place.seal(step, &to)));
    }
}

fn is_folder(node: &Node) -> bool {
    node.found.shape == Shape::Folder
}

impl Move<'_> {
    /// Whether what is there must be removed, rather than replaced.
    fn clears(&self) -> bool {
        self.from.is_some_and(|from| self.to.is_none_or(|to| is_folder(&to) != is_folder(&from)))
    }
}

/// A path, and what is there now.
struct Place<'a> {
    parent: Folder,
    name: &'a OsStr,
    found: Option<Found>,
}

impl<'a> Place<'a> {
    fn at(root: &Folder, path: &'a Path) -> io::Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        let parent = root.descend(parent)?;
        Ok(Self { found: parent.find(name)?, parent, name })
    }

    fn is(&self, node: Option<&Node>) -> io::Result<bool> {
        let Some((found, node)) = self.found.zip(node) else { return Ok(self.found.is_none() && node.is_none()) };
        Ok(match node.body {
            Body::Tree(_) => found.shape == Shape::Folder,
            Body::Omitted { .. } => found == node.found,
            Body::Bytes(object) => {
                let alike = found.timeless() == node.found.timeless() && found.size == u64::from(object.len);
                alike && object.holds(&self.parent.read(self.name, &found)?)
            }
        })
    }

    fn clear(&self, step: &Move<'_>) -> io::Result<Option<Fate>> {
        let Some(found) = self.found else { return Ok(None) };
        if !self.is(step.from.as_ref())? {
            return Ok(step.to.is_none().then_some(Fate::ChangedSince));
        }
        match self.parent.remove(self.name, found.shape) {
            // What it still holds has a line of its own, or is none of the turn's business.
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(None),
            removed => removed.map(|()| Some(Fate::Removed)),
        }
    }

    fn fill(&self, step: &Move<'_>, to: &Node, pack: &Pack) -> io::Result<Option<Fate>> {
        if self.is(Some(to))? {
            return Ok(None);
        }
        if !self.is(step.from.as_ref().filter(|_| !step.clears()))? {
            return Ok(Some(Fate::ChangedSince));
        }
        match to.bytes() {
            Some(object) => self.parent.write(self.name, &to.found, &pack.read(object)?)?,
            None => self.parent.make_folder(self.name)?,
        }
        Ok(Some(Fate::Restored))
    }

    fn seal(&self, step: &Move<'_>, to: &Node) -> io::Result<Option<Fate>> {
        let expected = step.from.filter(is_folder).map_or(Folder::NEW_MODE, |from| from.found.mode & 0o777);
        if self.found.is_some_and(|found| found.shape == Shape::Folder && found.mode & 0o777 == expected) {
            self.parent.child(self.name)?.set_mode(to.found.mode)?;
            return Ok(step.from.filter(is_folder).map(|_| Fate::Restored));
        }
        Ok(None)
    }
}
