//! Where a fetch may go. The check on addresses is the client's resolver, so what is checked is what is connected to.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use reqwest::{Client, redirect};
use terret_core::net::HostGlobs;
use url::{Host, Url};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refused {
    #[error("only http and https URLs can be fetched")]
    Scheme,
    #[error("{0} is not allowed; the user can add it to `allow` in the `std_web_fetch` row")]
    NotAllowed(String),
    #[error("{0} is on the `deny` list of the `std_web_fetch` row")]
    Denied(String),
    #[error("{0} is not a public address; the user can add that very address to `allow` in the `std_web_fetch` row")]
    Private(IpAddr),
    #[error("the profile's rules must first see that host in a call of its own")]
    Policy,
}

pub(super) struct Reach {
    pub(super) allow: HostGlobs,
    pub(super) deny: HostGlobs,
}

impl Reach {
    /// Checks all that can be known without a lookup.
    pub(super) fn check(&self, url: &Url) -> Result<(), Refused> {
        let name = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https")).ok_or(Refused::Scheme)?;
        match url.host() {
            _ if self.deny.matches(name) => Err(Refused::Denied(name.into())),
            _ if !self.allow.matches(name) => Err(Refused::NotAllowed(name.into())),
            Some(Host::Ipv4(address)) => self.check_address(address.into()),
            Some(Host::Ipv6(address)) => self.check_address(address.into()),
            _ => Ok(()),
        }
    }

    fn check_address(&self, address: IpAddr) -> Result<(), Refused> {
        match address.to_canonical().to_string() {
            name if self.deny.matches(&name) => Err(Refused::Denied(name)),
            _ if self.allow.reaches(address) => Ok(()),
            _ => Err(Refused::Private(address)),
        }
    }

    /// Those of a host's addresses that may be reached, or why none may.
    fn narrow(&self, found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Refused> {
        let open: Vec<_> = found.iter().copied().filter(|address| self.check_address(address.ip()).is_ok()).collect();
        match found.first() {
            Some(first) if open.is_empty() => self.check_address(first.ip()).map(|()| open),
            _ => Ok(open),
        }
    }

    /// A client that follows no redirect, and uses no proxy: a proxy would make the lookup itself, unchecked.
    pub(super) fn client(self: Arc<Self>) -> reqwest::Result<Client> {
        // It fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and builds without CMake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let accept = HeaderValue::from_static("text/markdown, text/html;q=0.9, */*;q=0.8");
        Client::builder()
            .user_agent(concat!("Terret/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter([(ACCEPT, accept)]))
            .redirect(redirect::Policy::none())
            .no_proxy()
            .dns_resolver(Resolver(self))
            .build()
    }
}

struct Resolver(Arc<Reach>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            Ok(Box::new(reach.narrow(found)?.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(allow: &[&str], deny: &[&str]) -> Reach {
        let globs = |list: &[&str]| list.iter().map(|&glob| glob.into()).collect::<Vec<String>>().try_into().unwrap();
        Reach { allow: globs(allow), deny: globs(deny) }
    }

    #[test]
    fn a_wildcard_reaches_no_private_address_however_it_is_spelt() {
        for host in ["127.0.0.1", "2130706433", "0x7f.1", "[::1]", "[::ffff:10.0.0.1]", "169.254.1.1", "0.0.0.0"] {
            let verdict = reach(&["*"], &[]).check(&format!("http://{host}/").parse().unwrap());
            assert!(matches!(verdict, Err(Refused::Private(_))), "{host}: {verdict:?}");
        }
    }

    #[test]
    fn the_host_is_what_the_url_really_names() {
        let check = |url: &str| reach(&["*.docs.test"], &["old.docs.test"]).check(&url.parse().unwrap());
        assert_eq!(check("https://API.docs.test./a"), Ok(()));
        assert_eq!(check("https://api.docs.test@other.test/"), Err(Refused::NotAllowed("other.test".into())));
        assert_eq!(check("https://old.docs.test/"), Err(Refused::Denied("old.docs.test".into())));
        assert_eq!(check("file:///etc/hosts"), Err(Refused::Scheme));
    }

    #[test]
    fn a_name_keeps_only_its_public_addresses() {
        let [private, public] = ["10.0.0.1:0", "11.0.0.1:0"].map(|address| address.parse().unwrap());
        assert_eq!(reach(&["*"], &[]).narrow(vec![private, public]), Ok(vec![public]));
        assert_eq!(reach(&["*"], &[]).narrow(vec![private]), Err(Refused::Private(private.ip())));
        assert_eq!(reach(&["*"], &["11.*"]).narrow(vec![public]), Err(Refused::Denied("11.0.0.1".into())));
    }
}
