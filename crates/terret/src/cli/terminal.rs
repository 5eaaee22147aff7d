//! Writing for a person. Much of the text is a model's or a project's, and must not be able to drive the terminal.

use std::io::{self, ErrorKind, Write};

/// The text with control characters, and those that reorder or hide text, written as escapes.
pub(super) fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        let invisible = matches!(letter, '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if invisible || letter.is_control() && !matches!(letter, '\n' | '\t') {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}

/// Writes a line to stderr. If that is closed, there is nobody to tell.
pub(super) fn tell(text: &str) {
    let _ = io::stderr().write_all((harmless(text) + "\n").as_bytes());
}

/// Writes to stdout. A reader that has had enough, such as `head`, is no failure.
pub(super) fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_that_moves_the_cursor_or_reorders_text_survives() {
        let safe = super::harmless("rm -rf x\r\u{1b}[2Kls\u{9b}\u{202e}\r\n\tné");
        assert_eq!(safe, "rm -rf x\\r\\u{1b}[2Kls\\u{9b}\\u{202e}\n\tné");
    }
}
