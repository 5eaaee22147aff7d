use terret_core::net::{HostGlobs, is_public};

#[test]
fn only_the_public_internet_is_public() {
    let private = [
        "0.0.0.0",
        "10.1.2.3",
        "100.64.0.1",
        "127.8.8.8",
        "169.254.1.1",
        "172.31.0.1",
        "192.168.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::ffff:10.0.0.1",
        "64:ff9b::7f00:1",
        "2002:c0a8:1::",
        "fd00::1",
        "fe80::1",
    ];
    assert!(private.iter().all(|address| !is_public(address.parse().unwrap())));
    assert!(["93.184.216.34", "172.32.0.1", "2606:2800::1"].iter().all(|address| is_public(address.parse().unwrap())));
}

#[test]
fn a_wildcard_never_reaches_a_private_address() {
    let globs =
        |patterns: &[&str]| HostGlobs::try_from(patterns.iter().map(|p| p.to_string()).collect::<Vec<_>>()).unwrap();
    let sub = globs(&["*.Example.com"]);
    assert!(sub.matches("docs.EXAMPLE.com.") && !sub.matches("example.com") && !sub.matches("a.example.com.evil.test"));
    let loopback = "127.0.0.1".parse().unwrap();
    assert!(!globs(&["*", "127.*", "localhost"]).reaches(loopback) && globs(&["127.0.0.1"]).reaches(loopback));
    assert!(globs(&["[::1]"]).matches("[::1]") && globs(&["[::1]"]).reaches("::1".parse().unwrap()));
}
