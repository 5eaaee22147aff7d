use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// Splits a stream into lines, and never holds much more than one of the longest.
pub(super) struct Lines<R> {
    input: BufReader<R>,
    longest: usize,
    /// The rest of this line is dropped.
    skipping: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Line {
    Whole(Vec<u8>),
    /// The start of a line, given as soon as it passes the limit.
    TooLong(Vec<u8>),
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(input: R, longest: usize) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input), longest, skipping: false }
    }

    /// The next line, without its newline. The last one need not have any.
    pub(super) async fn next(&mut self) -> io::Result<Option<Line>> {
        let mut line = Vec::new();
        loop {
            let ready = self.input.fill_buf().await?;
            if ready.is_empty() {
                return Ok((!line.is_empty()).then_some(Line::Whole(line)));
            }
            let end = memchr::memchr(b'\n', ready);
            let piece = &ready[..end.unwrap_or(ready.len())];
            let (skipped, too_long) = (self.skipping, !self.skipping && line.len() + piece.len() > self.longest);
            if !skipped {
                line.extend_from_slice(&piece[..piece.len().min(self.longest - line.len())]);
            }
            let used = piece.len() + usize::from(end.is_some());
            self.input.consume(used);
            self.skipping = (skipped || too_long) && end.is_none();
            if too_long {
                return Ok(Some(Line::TooLong(line)));
            }
            if end.is_some() && !skipped {
                return Ok(Some(Line::Whole(line)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn lines_are_the_same_wherever_a_read_ends() {
        let text = b"four\nfive!\n\nmuch too long\nend";
        for cut in 0..text.len() {
            let (first, second) = text.split_at(cut);
            let (mut lines, mut found) = (Lines::new(first.chain(second), 4), Vec::new());
            while let Some(line) = lines.next().await.unwrap() {
                found.push(line);
            }
            let (whole, long) = (|line: &str| Line::Whole(line.into()), |line: &str| Line::TooLong(line.into()));
            assert_eq!(found, [whole("four"), long("five"), whole(""), long("much"), whole("end")], "cut at {cut}");
        }
    }
}
