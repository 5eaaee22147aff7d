//! Most events of a reply differ from the one before only in their text, and then only that need be parsed.

/// The JSON around the text of an event that carried nothing else.
pub(super) struct Mould {
    before: String,
    after: String,
}

impl Mould {
    /// `text` is the part of `event` that is the string, quotes and all.
    pub(super) fn around(text: &str, event: &str) -> Option<Self> {
        let start = text.as_ptr().addr().checked_sub(event.as_ptr().addr())?;
        Some(Self { before: event.get(..start)?.into(), after: event.get(start + text.len()..)?.into() })
    }

    /// The text of an event that is the same in all else.
    pub(super) fn text_of(&self, event: &str) -> Option<String> {
        serde_json::from_str(event.strip_prefix(&self.before)?.strip_suffix(&self.after)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_string_fits() {
        let event = r#"{"content":"a","end":null}"#;
        let mould = Mould::around(event.get(11..14).unwrap(), event).unwrap();
        assert_eq!(mould.text_of(r#"{"content":"\"é\n","end":null}"#).unwrap(), "\"é\n");
        for other in [r#"{"content":"a","end":"stop"}"#, r#"{"content":"a","more":"b","end":null}"#, r#"{"content":"#] {
            assert_eq!(mould.text_of(other), None, "{other}");
        }
    }
}
