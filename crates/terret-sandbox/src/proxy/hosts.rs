//! The `allow_hosts` list.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use terret_core::kernel::Hint;
use terret_core::net::HostGlobs;
use terret_core::prelude::*;

const PRESETS: &[(&str, &[&str])] = &[
    ("preset:cargo", &["crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"]),
    ("preset:npm", &["registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"]),
    ("preset:pypi", &["pypi.org", "files.pythonhosted.org"]),
    ("preset:go", &["proxy.golang.org", "sum.golang.org"]),
    (
        "preset:maven",
        &["repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"],
    ),
    ("preset:rubygems", &["rubygems.org", "index.rubygems.org"]),
    ("preset:nuget", &["api.nuget.org", "globalcdn.nuget.org"]),
    ("preset:github", &["github.com", "api.github.com", "codeload.github.com", "*.githubusercontent.com"]),
];

/// Globs of host names, and presets.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub(crate) struct Hosts {
    written: Vec<String>,
    globs: HostGlobs,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum HostsError {
    #[error("there is no `{0}`{1}")]
    Preset(String, Hint),
    #[error("`{0}` is not a host; leave out any scheme, port and path, as in `*.example.com`")]
    NotAHost(String),
    #[error("{0}")]
    Glob(String),
}

impl TryFrom<Vec<String>> for Hosts {
    type Error = HostsError;

    fn try_from(written: Vec<String>) -> Result<Self, HostsError> {
        let mut globs = Vec::new();
        for entry in &written {
            let is_v6 = entry.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok();
            match PRESETS.iter().find(|(name, _)| name == entry) {
                Some((_, hosts)) => globs.extend(hosts.iter().map(|host| (*host).to_owned())),
                None if entry.starts_with("preset:") => {
                    return Err(HostsError::Preset(entry.clone(), Hint::new(entry, PRESETS.iter().map(|it| it.0))));
                }
                None if entry.is_empty() || entry.contains([':', '/', ' ']) && !is_v6 => {
                    return Err(HostsError::NotAHost(entry.clone()));
                }
                None => globs.push(entry.clone()),
            }
        }
        Ok(Self { written, globs: HostGlobs::try_from(globs).map_err(|error| HostsError::Glob(error.to_string()))? })
    }
}

impl Hosts {
    pub(crate) fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub(super) fn matches(&self, host: &str) -> bool {
        self.globs.matches(host)
    }

    /// Whether the list has this very host, and not just a glob that matches it.
    pub(super) fn names(&self, host: &str) -> bool {
        self.written.iter().any(|entry| entry.trim_matches(['[', ']']).eq_ignore_ascii_case(host))
    }

    /// Whether an admitted host may be reached at this address. One that is not public has to be asked for in so many
    /// words, by the list or by the user's approval.
    pub(super) fn reaches(&self, host: &str, address: IpAddr, approved: bool) -> bool {
        let literal = host.parse() == Ok(address) || host == "localhost" && address.is_loopback();
        self.globs.reaches(address) || literal && (approved || self.names(host))
    }
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::Hosts;

    fn hosts(entries: &[&str]) -> Result<Hosts, String> {
        Hosts::try_from(entries.iter().map(|entry| entry.to_string()).collect::<Vec<_>>()).map_err(|it| it.to_string())
    }

    #[test]
    fn a_preset_stands_for_its_hosts() {
        let hosts = hosts(&["preset:cargo"]).unwrap();
        assert!(hosts.matches("static.crates.io") && !hosts.matches("pypi.org"));
    }

    #[test]
    fn a_bad_entry_is_named() {
        let errors = ["preset:carg", "https://example.com", "example.com:443"].map(|it| hosts(&[it]).err().unwrap());
        insta::assert_snapshot!(errors.join("\n"), @r"
        there is no `preset:carg`; did you mean `preset:cargo`?
        `https://example.com` is not a host; leave out any scheme, port and path, as in `*.example.com`
        `example.com:443` is not a host; leave out any scheme, port and path, as in `*.example.com`
        ");
    }

    #[test]
    fn a_private_address_must_be_asked_for_literally() {
        let reaches = |list, host, address: &str, approved| {
            hosts(&[list]).unwrap().reaches(host, address.parse().unwrap(), approved)
        };
        assert!(reaches("*", "example.com", "93.184.216.34", false));
        assert!(!reaches("*", "10.0.0.1", "10.0.0.1", false) && !reaches("*", "localhost", "127.0.0.1", false));
        assert!(!reaches("example.com", "example.com", "10.0.0.1", true));
        assert!(reaches("10.0.0.1", "mirror", "10.0.0.1", false) && reaches("localhost", "localhost", "::1", false));
        assert!(reaches("other", "10.0.0.1", "10.0.0.1", true));
    }
}
