//! `trt models`, `trt login` and `trt logout`, and the way from the binary to a provider.
#![allow(clippy::unwrap_used)]

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::json;
use terret_testkit::{ModelServer, Reply, World};

fn keyless() -> World {
    let mut world = World::new(env!("CARGO_BIN_EXE_trt"));
    world.env.remove("TERRET_API_KEY");
    world
}

fn login(world: &World, args: &[&str], input: &str) -> Output {
    let mut command = world.command(&[&["login"], args].concat());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may refuse before it reads.
    drop(child.stdin.take().unwrap().write_all(input.as_bytes()));
    child.wait_with_output().unwrap()
}

fn key_sent(world: &World) -> Option<String> {
    assert!(world.run(&["run", "go"]).status.success());
    world.model.last().headers.get("authorization").cloned()
}

#[test]
fn a_key_is_used_from_login_until_logout() {
    let world = keyless();
    let stored = login(&world, &[], &format!("{}\r\n", World::KEY));
    assert!(stored.status.success() && !format!("{stored:?}").contains(World::KEY), "{stored:?}");
    assert_eq!(key_sent(&world), Some(format!("Bearer {}", World::KEY)));
    assert!(world.run(&["logout"]).status.success());
    assert_eq!(key_sent(&world), None);
}

#[test]
fn a_bad_login_stores_nothing() {
    let world = keyless();
    for (args, input, words) in [(&[][..], "\n", "no key was given"), (&["opnai"], "key\n", "did you mean `openai`?")] {
        let refused = login(&world, args, input);
        assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains(words), "{refused:?}");
    }
    assert!(!world.home.join(".terret/credentials.json").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_terminal_the_key_is_not_echoed_and_the_echo_comes_back() {
    use std::fs::File;

    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    use rustix::termios::{LocalModes, tcgetattr};

    for (typed, stored) in [("half-a-key\x03", false), ("a-whole-key\n", true)] {
        let (world, flags) = (keyless(), OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC);
        let mut keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        let terminal = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        let echoes = || tcgetattr(&terminal).unwrap().local_modes.contains(LocalModes::ECHO);
        let mut command = world.command(&["login", "openai_compat"]);
        let mut child = command.stdin(terminal.try_clone().unwrap()).stderr(Stdio::null()).spawn().unwrap();
        terret_testkit::wait_for("the echo to go off", || !echoes());
        keyboard.write_all(typed.as_bytes()).unwrap();
        assert_eq!((child.wait().unwrap().success(), echoes()), (stored, true));
    }
}

#[test]
fn models_are_listed_with_what_is_known_of_them() {
    let world = keyless();
    let priced =
        json!({"id": "priced", "context_length": 64_000, "pricing": {"prompt": "0.000002", "completion": "0.00001"}});
    world.model.aside(move |_| Reply::json(200, &json!({"data": [{"id": "mock-model"}, priced]})));
    let listed = world.run(&["models"]);
    insta::assert_snapshot!(String::from_utf8_lossy(&listed.stdout), @"
      MODEL                        WINDOW  PRICE IN / OUT, PER MILLION
    * openai_compat/mock-model    unknown  unknown
      openai_compat/priced          64000  $2.00 / $10.00
    ");
    assert!(String::from_utf8_lossy(&listed.stderr).contains("set ANTHROPIC_API_KEY"));
}

#[test]
fn a_proxy_carries_every_request_but_those_to_loopback() {
    let (mut world, proxy) = (keyless(), ModelServer::start());
    world.env.insert("HTTP_PROXY".into(), proxy.origin());
    key_sent(&world);
    assert!(proxy.requests().is_empty());

    // Only the proxy is ever told of this name.
    world.env.insert("TERRET_BASE_URL".into(), "http://model.invalid/v1".into());
    assert!(world.run(&["run", "go"]).status.success());
    assert_eq!(proxy.last().path, "http://model.invalid/v1/chat/completions");
}
