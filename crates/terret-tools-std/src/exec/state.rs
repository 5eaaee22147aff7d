//! What one command leaves to the next: the working folder and the exported variables.

use std::collections::BTreeMap;
use std::fmt::Write;

use terret_core::tool::ToolError;

/// Bash keeps these itself, and two of them would carry options such as `set -e` along.
const NOT_CARRIED: [&str; 5] = ["_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS"];

/// Exported variables by name. Each value is a word as bash itself quoted it.
#[derive(Default)]
pub(super) struct Exports(BTreeMap<String, String>);

impl Exports {
    /// Reads the output of `export -p`.
    pub(super) fn parse(mut listing: &str) -> Self {
        let mut exports = BTreeMap::new();
        while !listing.is_empty() {
            let entry;
            (entry, listing) = listing.split_at(entry_length(listing));
            // It starts `declare -x`, with other attributes among the flags, or `export` in POSIX mode.
            let Some((declared, value)) = entry.split_once('=') else { continue };
            let name = match declared.split(' ').collect::<Vec<_>>()[..] {
                ["declare" | "export", flags, name] if !flags.contains(['a', 'A']) => name,
                ["export", name] => name,
                _ => continue,
            };
            if !NOT_CARRIED.contains(&name) && !name.starts_with("__terret_") {
                exports.insert(name.into(), value.trim_end_matches('\n').into());
            }
        }
        Self(exports)
    }
}

/// Up to the first line feed that is not within double quotes, where bash before 5.2 leaves them as they are.
fn entry_length(listing: &str) -> usize {
    let line = listing.split_inclusive('\n').next().unwrap_or_default();
    let Some(equals) = line.find('=').filter(|&at| line.as_bytes().get(at + 1) == Some(&b'"')) else {
        return line.len();
    };
    let (mut quoted, mut escaped) = (false, false);
    for (at, byte) in listing.bytes().enumerate().skip(equals) {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'\n' if !quoted => return at + 1,
            _ => {}
        }
    }
    listing.len()
}

/// A script that takes a new shell to where an earlier one ended.
///
/// It holds only what commands changed. The rest comes from the sandbox, whose values differ after a restart.
#[derive(Clone, Default)]
pub(super) struct Resume(pub(super) String);

impl Resume {
    /// From a shell's variables when it started, and its report: the folder, a NUL, its variables and a NUL.
    pub(super) fn from_report(started: &Exports, report: &[u8]) -> Option<Self> {
        let report = String::from_utf8_lossy(report);
        // With any other number of fields, it was cut short or the command wrote in it.
        let [folder, listing, ""] = report.split('\0').collect::<Vec<_>>()[..] else { return None };
        let (folder, Exports(ended)) = (folder.strip_suffix('\n')?, Exports::parse(listing));

        let mut script =
            format!("__terret_in={}; cd -- \"$__terret_in\" 2>/dev/null || __terret_lost=1", quote(folder).ok()?);
        for name in started.0.keys().filter(|name| !ended.contains_key(*name)) {
            let _ = write!(script, "; unset {name}");
        }
        for (name, value) in ended.iter().filter(|&(name, value)| started.0.get(name) != Some(value)) {
            let _ = write!(script, "; export {name}={value}");
        }
        Some(Self(script))
    }
}

/// Follows a [`Resume`]. A command that was meant for one folder must not run in another.
pub(super) const UNLESS_LOST: &str = concat!(
    r#"if [ -n "${__terret_lost-}" ]; then "#,
    r#"echo "Nothing ran: the working folder $__terret_in is gone. Bash goes back to $PWD."; exit 1; fi"#,
);

pub(super) fn quote(word: &str) -> Result<String, ToolError> {
    Ok(shlex::try_quote(word)?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_listings_of_old_and_new_shells_are_read() {
        let listing = "declare -x OLD=\"a\ndeclare -x FAKE=\\\"b\\\"\"\ndeclare -x NEW=$'a\\n\"b'\n\
                       declare -rx FIXED=\"c\"\ndeclare -ax LIST=([0]=\"d\")\ndeclare -x UNSET\nexport POSIX=\"e\"\n";
        let names: Vec<_> = Exports::parse(listing).0.into_keys().collect();
        assert_eq!(names, ["FIXED", "NEW", "OLD", "POSIX"]);
    }
}
