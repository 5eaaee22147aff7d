//! Which hosts and addresses may be reached. These are pure checks: nothing here touches the network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::Deserialize;

/// Globs of host names, such as `*.example.com`. Case, a final dot and IPv6 brackets make no difference.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct HostGlobs(#[schemars(with = "Vec<String>")] Vec<GlobMatcher>);

impl TryFrom<Vec<String>> for HostGlobs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let compile = |pattern: &String| Ok(GlobBuilder::new(&bare(pattern)).build()?.compile_matcher());
        patterns.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }
}

impl HostGlobs {
    /// Whether there is no glob.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any glob matches the host.
    pub fn matches(&self, host: &str) -> bool {
        let host = bare(host);
        self.0.iter().any(|glob| glob.is_match(&host))
    }

    /// Whether a host that matched may be reached at this address: it is public, or the list names it literally.
    pub fn reaches(&self, address: IpAddr) -> bool {
        is_public(address) || self.0.iter().any(|glob| glob.glob().glob().parse() == Ok(address))
    }
}

fn bare(host: &str) -> String {
    let host = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
    host.trim_end_matches('.').to_ascii_lowercase()
}

/// Whether an address is on the public internet, and so not loopback, private, link-local or otherwise reserved.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => is_public_v4(v4),
        IpAddr::V6(v6) => is_public_v6(v6),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let reserved =
        matches!(address.octets(), [0 | 224..=255, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
    !(reserved
        || address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they carry.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        [0x2001, 0..=0x1ff | 0xdb8, ..] => false,
        [first, ..] => first & 0xe000 == 0x2000,
    }
}
