//! `trt run`, as a person at a terminal sees it.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::json;
use terret_testkit::{Reply, World};

use crate::world;

struct Screen {
    child: Child,
    terminal: File,
}

impl Screen {
    fn run(world: &World, args: &[&str]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let terminal = openpt(flags).unwrap();
        grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
        let [stdin, stdout, stderr] = [(); 3].map(|()| ioctl_tiocgptpeer(&terminal, flags).unwrap());
        let child = world.command(args).stdin(stdin).stdout(stdout).stderr(stderr).spawn().unwrap();
        Self { child, terminal: terminal.into() }
    }

    /// All that appears, up to and with this text.
    fn until(&mut self, text: &str) -> String {
        let (mut shown, mut byte) = (Vec::new(), [0]);
        while !shown.ends_with(text.as_bytes()) {
            assert!(self.terminal.read_exact(&mut byte).is_ok(), "no {text:?} in {}", String::from_utf8_lossy(&shown));
            shown.extend(byte);
        }
        String::from_utf8(shown).unwrap()
    }

    fn answer(&mut self, line: &str) {
        writeln!(self.terminal, "{line}").unwrap();
    }
}

#[test]
fn a_question_shows_the_diff_or_the_command_and_is_obeyed() {
    let world = world();
    let write = |name| Reply::call("Write", json!({ "file_path": name, "content": "new line\n" }));
    let command = format!("touch ran # {}\r\u{1b}[2Kls", World::KEY);
    world.model.say(write("yes.txt")).say(Reply::call("Bash", json!({ "command": command })));
    world.model.say(write("always.txt")).say(write("always.txt"));
    let mut screen = Screen::run(&world, &["run", "--mode", "ask", "go"]);

    assert!(screen.until("[N]o: ").contains("│ +new line"));
    screen.answer("perhaps");
    screen.until("[N]o: ");
    screen.answer("y");
    let shown = screen.until("[N]o: ");
    assert!(shown.contains("│ $ touch ran # [REDACTED]\\r\\u{1b}[2Kls") && !shown.contains(World::KEY), "{shown}");
    screen.answer("");
    assert!(screen.until("[N]o: ").contains("\"Always\" allows"));
    screen.answer("a");
    assert!(!screen.until("Session ").contains("Allow?"));

    assert!(screen.child.wait().unwrap().success());
    assert_eq!(["yes.txt", "ran", "always.txt"].map(|name| world.project.join(name).exists()), [true, false, true]);
}
