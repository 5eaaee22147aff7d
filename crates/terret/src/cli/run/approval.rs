//! Asking for approval on a terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use async_trait::async_trait;
use rustix::termios::{QueueSelector, tcflush};
use terret_core::Session;
use terret_core::kernel::ServiceError;
use terret_core::log::Answer;
use terret_core::session::{Approver, Question};
use tokio::sync::{mpsc, oneshot};

use crate::cli::terminal;

/// Hands each question to the loop that owns the screen.
struct Terminal {
    keyboard: Arc<File>,
    questions: mpsc::Sender<Pending>,
}

/// A question that waits for its turn on the screen.
pub(super) struct Pending {
    keyboard: Arc<File>,
    text: String,
    offers_always: bool,
    reply: oneshot::Sender<Answer>,
}

/// Lets the session ask, if someone is at a terminal. Otherwise no question ever comes, and each is a denial.
pub(super) fn offer(session: &Session) -> Result<mpsc::Receiver<Pending>, ServiceError> {
    let (questions, pending) = mpsc::channel(1);
    if let Some(keyboard) = keyboard() {
        session.ctx().provide::<dyn Approver>(Arc::new(Terminal { keyboard: keyboard.into(), questions }))?;
    }
    Ok(pending)
}

fn keyboard() -> Option<File> {
    match (io::stderr().is_terminal(), io::stdin().is_terminal()) {
        (false, _) => None,
        (true, true) => io::stdin().as_fd().try_clone_to_owned().ok().map(File::from),
        (true, false) => File::open("/dev/tty").ok(),
    }
}

#[async_trait]
impl Approver for Terminal {
    async fn approve(&self, session: &Session, question: &Question) -> Answer {
        let text = session.ctx().redact(&describe(question)).into_owned();
        let (reply, answer) = oneshot::channel();
        let pending =
            Pending { keyboard: self.keyboard.clone(), text, offers_always: !question.rules.is_empty(), reply };
        // If it cannot be sent, the reply is dropped with it.
        let _ = self.questions.send(pending).await;
        answer.await.unwrap_or(Answer::Nobody)
    }
}

impl Pending {
    /// Shows the question, and waits for the answer or for the question to be withdrawn.
    pub(super) async fn put(self) {
        let Self { keyboard, text, offers_always, mut reply } = self;
        if reply.is_closed() {
            return;
        }
        // What was typed before the question was seen is no answer to it.
        let _ = tcflush(&keyboard, QueueSelector::IFlush);
        terminal::tell(&text);
        tokio::select! {
            answer = tokio::task::spawn_blocking(move || read_answer(&keyboard, offers_always)) => {
                let _ = reply.send(answer.ok().and_then(Result::ok).unwrap_or(Answer::Nobody));
            }
            () = reply.closed() => terminal::tell(""),
        }
    }
}

fn read_answer(keyboard: &File, offers_always: bool) -> io::Result<Answer> {
    let prompt = if offers_always { "Allow? [y]es, [a]lways, [N]o: " } else { "Allow? [y]es, [N]o: " };
    let mut lines = BufReader::new(keyboard).lines();
    loop {
        io::stderr().write_all(prompt.as_bytes())?;
        match lines.next().transpose()?.unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(Answer::Once),
            "a" | "always" if offers_always => return Ok(Answer::Always),
            "" | "n" | "no" => return Ok(Answer::Reject),
            _ => {}
        }
    }
}

/// All that would be approved, uncut. Each of its lines has a margin, so that none can pass for Terret's own.
fn describe(question: &Question) -> String {
    let mut subject = Vec::new();
    if let Some(call) = &question.call {
        subject.push(call.name().to_owned());
        match (&call.intent().command, call.arguments().as_object()) {
            (Some(command), _) => subject.push(format!("$ {command}")),
            (None, Some(arguments)) if question.diffs.is_empty() => {
                let plain = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
                subject.extend(arguments.iter().map(|(name, value)| format!("{name}: {}", plain(value))));
            }
            (None, _) => {}
        }
    }
    for diff in &question.diffs {
        subject.push(format!("{}:{}", diff.path.display(), diff.line));
        subject.extend(crate::cli::diff::lines(diff));
    }
    let mut text: String = subject.iter().flat_map(|part| part.lines()).map(|line| format!("\n  │ {line}")).collect();
    text.extend(["\n", &question.reason]);
    if !question.rules.is_empty() {
        text.push_str(&format!("\n\"Always\" allows, for this session: {}", question.rules.join(", ")));
    }
    text
}
