//! The names that servers' tools have in the log and in rules.

use terret_core::text::stable_hash;

const LONGEST_NAME: usize = 64;
const LONGEST_SERVER: usize = 32;

/// What the names of all this server's tools begin with.
pub(crate) fn prefix(server: &str) -> String {
    format!("mcp__{}__", fit(server, LONGEST_SERVER, false))
}

pub(crate) fn tool_name(server: &str, tool: &str) -> String {
    let prefix = prefix(server);
    let name = fit(tool, LONGEST_NAME - prefix.len(), true);
    prefix + &name
}

/// Spells a name in `[A-Za-z0-9_-]`. One that is cut, or changed when it must stay `distinct`, ends in a hash.
fn fit(name: &str, room: usize, distinct: bool) -> String {
    let mut safe: String = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if safe.len() > room || distinct && (safe != name || name.is_empty()) {
        safe.truncate(room - 9);
        safe += &format!("_{:08x}", stable_hash(name) as u32);
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_become_safe_and_stay_apart() {
        assert_eq!(tool_name("time", "get_time"), "mcp__time__get_time");
        let long = "x".repeat(200);
        let names = ["a.b", "a/b", "a_b", "日本", "", &long, &format!("{long}y")].map(|tool| tool_name(&long, tool));
        for (at, name) in names.iter().enumerate() {
            assert!(name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)), "{name}");
            assert!(name.starts_with(&prefix(&long)) && !names[..at].contains(name), "{name}");
        }
    }
}
