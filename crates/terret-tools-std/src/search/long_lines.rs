//! A searcher holds a whole line in memory, so a very long one is given to it in overlapping pieces.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read};

use crate::cut::REACH;

const PIECE: usize = 4 << 20;
/// Each piece begins with this much of the one before, so that no match or secret is lost to the break.
const OVERLAP: usize = 2 * REACH;

/// The numbers, as the searcher counts lines, of the pieces that continue a line.
#[derive(Default)]
pub(super) struct Breaks(RefCell<Vec<u64>>);

impl Breaks {
    /// The file's own number for the searcher's line `piece`, and whether that piece continues the line.
    pub(super) fn line_of(&self, piece: u64) -> (u64, bool) {
        let breaks = self.0.borrow();
        let so_far = &breaks[..breaks.partition_point(|&start| start <= piece)];
        (piece - so_far.len() as u64, so_far.last() == Some(&piece))
    }
}

pub(super) struct LongLines<'a, R> {
    source: R,
    breaks: &'a Breaks,
    /// The line feeds given so far, and the bytes given since the last.
    feeds: u64,
    column: usize,
    /// A break and its overlap, still to be given.
    pending: VecDeque<u8>,
}

impl<'a, R> LongLines<'a, R> {
    pub(super) fn new(source: R, breaks: &'a Breaks) -> Self {
        Self { source, breaks, feeds: 0, column: 0, pending: VecDeque::new() }
    }
}

impl<R: Read> Read for LongLines<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.pending.is_empty() {
            return self.pending.read(buffer);
        }
        let room = buffer.len().min(PIECE / 16);
        let count = self.source.read(&mut buffer[..room])?;
        let read = &buffer[..count];
        self.feeds += memchr::memchr_iter(b'\n', read).count() as u64;
        self.column = memchr::memrchr(b'\n', read).map_or(self.column + count, |at| count - at - 1);
        if self.column >= PIECE && count >= OVERLAP {
            self.pending.extend(b"\n".iter().chain(&read[count - OVERLAP..]));
            (self.feeds, self.column) = (self.feeds + 1, OVERLAP);
            self.breaks.0.borrow_mut().push(self.feeds + 1);
        }
        Ok(count)
    }
}
