//! What one command leaves to the next: the working folder and the exported variables.

use std::collections::BTreeMap;
use std::fmt::Write;

use terret_core::tool::ToolError;

/// Bash keeps these itself, and two of them would carry options such as `set -e` along.
const NOT_CARRIED: [&str; 5] = ["_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS"];

/// The most bytes of exported variables that are carried.
pub(super) const LARGEST_REPORT: usize = 4 << 20;

/// What a bash that stays says after a command has succeeded.
const DONE: &[u8] = b"\0done\0";

/// What bash says as a command ends: [`DONE`], or else the folder, a NUL, its variables and a NUL.
#[derive(Default)]
pub(super) struct Report(Vec<u8>);

impl Report {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        if self.0.len() > LARGEST_REPORT {
            self.0.drain(..self.0.len() - DONE.len());
        }
        if !self.is_done() {
            self.0.extend_from_slice(bytes);
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.0.ends_with(DONE)
    }
}

/// What a bash has inherited, or would pass on.
pub(super) struct Exports {
    /// Each value is a word as bash itself quoted it.
    variables: BTreeMap<String, String>,
    pub(super) has_functions: bool,
}

impl Exports {
    /// Reads the output of `export -p`, perhaps after that of `declare -F`.
    pub(super) fn parse(mut listing: &str) -> Self {
        let (mut variables, has_functions) =
            (BTreeMap::new(), listing.lines().any(|line| line.starts_with("declare -f")));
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
                variables.insert(name.into(), value.trim_end_matches('\n').into());
            }
        }
        Self { variables, has_functions }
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
    /// From a shell's variables when it started, and its report.
    pub(super) fn from_report(started: &Exports, Report(report): &Report) -> Option<Self> {
        let report = String::from_utf8_lossy(report);
        // With any other number of fields, it was cut short or the command wrote in it.
        let [folder, listing, ""] = report.split('\0').collect::<Vec<_>>()[..] else { return None };
        let (folder, started, ended) =
            (folder.strip_suffix('\n')?, &started.variables, Exports::parse(listing).variables);

        let mut script =
            format!("__terret_in={}; cd -- \"$__terret_in\" 2>/dev/null || __terret_lost=1", quote(folder).ok()?);
        for name in started.keys().filter(|name| !ended.contains_key(*name)) {
            let _ = write!(script, "; unset {name}");
        }
        for (name, value) in ended.iter().filter(|&(name, value)| started.get(name) != Some(value)) {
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
        let names: Vec<_> = Exports::parse(listing).variables.into_keys().collect();
        assert_eq!(names, ["FIXED", "NEW", "OLD", "POSIX"]);
    }
}
