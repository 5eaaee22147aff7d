//! Full copies of results that were too long to show, which Read and Grep take by a made-up path.
//!
//! A copy is a file with no name, so nothing else can open it and it goes with the session, even after a crash.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use terret_core::prelude::*;

const FOLDER: &str = "/terret/output";
/// The most bytes of one copy.
const LARGEST: u64 = 32 << 20;
/// The most bytes, and the most copies, that a session keeps. The oldest go first.
const KEPT: (u64, usize) = (40 << 20, 16);

/// A copy that is being written.
pub(crate) struct Draft {
    file: File,
    size: u64,
}

impl Draft {
    pub(crate) fn new(ctx: &Ctx) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(ctx.host().var("TMPDIR").unwrap_or("/tmp"))?, size: 0 })
    }

    /// Adds all of `text`, unless that would pass the cap.
    pub(crate) fn push(&mut self, text: &str) -> io::Result<()> {
        if self.size + text.len() as u64 > LARGEST {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write_all(text.as_bytes())?;
        self.size += text.len() as u64;
        Ok(())
    }

    /// Keeps the copy for the call's session, and gives its path.
    pub(crate) fn keep(self, call: &Call) -> String {
        let path = format!("{FOLDER}/{}.txt", call.id());
        let shelf = call.ctx().local::<Shelf>();
        let mut copies = shelf.0.lock();
        copies.push_back((path.clone().into(), Arc::new(self)));
        while copies.len() > KEPT.1 || copies.iter().map(|(_, copy)| copy.size).sum::<u64>() > KEPT.0 {
            copies.pop_front();
        }
        path
    }
}

#[derive(Default)]
struct Shelf(Mutex<VecDeque<(PathBuf, Arc<Draft>)>>);

/// Reads a copy, with a position of its own.
pub(crate) struct Saved {
    copy: Arc<Draft>,
    position: u64,
}

impl Saved {
    /// The copy at `path`, or none if that is a path on disk.
    pub(crate) fn open(ctx: &Ctx, path: &Path) -> Result<Option<Self>, ToolError> {
        if !path.starts_with(FOLDER) {
            return Ok(None);
        }
        match ctx.local::<Shelf>().0.lock().iter().find(|(name, _)| name == path) {
            Some((_, copy)) => Ok(Some(Self { copy: copy.clone(), position: 0 })),
            None => Err(ToolError::new(format!("{} is no longer kept; produce it again", path.display()))),
        }
    }

    /// Declares that a call reads `path`, unless it is a copy, which neither policy nor an editor could find.
    pub(crate) fn declare(intent: Intent, path: &Path) -> Intent {
        if path.starts_with(FOLDER) { intent } else { intent.path(path) }
    }
}

impl Read for Saved {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len().min((self.copy.size - self.position) as usize);
        let read = self.copy.file.read_at(&mut buffer[..room], self.position)?;
        self.position += read as u64;
        Ok(read)
    }
}
