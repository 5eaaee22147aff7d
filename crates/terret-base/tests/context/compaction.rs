use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use terret_core::CancellationToken;
use terret_core::log::{Content, Event, Message, Stop, Todo, TodoStatus, ToolCall, Usage};
use terret_core::model::{Chunk, Chunks, Failure, Model, ModelError, ModelInfo, Models, Request, Role};
use terret_core::prelude::*;
use terret_core::seam::Section;
use terret_core::testing::Harness;

use crate::{error, last, notices, wire};

const SUMMARY: &str = "SUMMARY: the user asked for some things, and they are all done.";

/// Returns a page of this many bytes.
#[derive(Deserialize, JsonSchema)]
struct Page {
    number: u32,
    bytes: usize,
}

struct Pager;

#[async_trait]
impl Tool for Pager {
    type Args = Page;
    const NAME: &str = "page";

    async fn run(&self, page: Page, _: &Call) -> Result<Output, ToolError> {
        Ok(format!("page{} {} end", page.number, "x".repeat(page.bytes)).into())
    }
}

#[async_trait]
impl Section for Pager {
    async fn render(&self, _: &Session) -> Option<String> {
        Some("rule ".repeat(2200))
    }
}

/// A server with a window of 8,192 tokens of three bytes each, of which the system prompt takes nearly half.
#[derive(Clone)]
struct Small {
    script: Arc<dyn Model>,
    claims: u64,
    /// What it says that a request of this many tokens used.
    reports: fn(u64) -> u64,
    overflows: Arc<Mutex<u32>>,
}

#[async_trait]
impl Model for Small {
    fn info(&self) -> ModelInfo {
        ModelInfo { window: self.claims, ..self.script.info() }
    }

    async fn stream(&self, request: &Request) -> Result<Chunks, ModelError> {
        let tokens = (request.preamble.system.len() + wire(request).len()) as u64 / 3;
        if tokens + request.max_output.unwrap_or(0) > 8192 {
            *self.overflows.lock() += 1;
            return Err(error(Failure::Overflow { window: Some(8192) }));
        }
        let usage = Chunk::Usage(Usage { input: (self.reports)(tokens), ..Usage::default() });
        Ok(futures::stream::iter([Ok(usage)]).chain(self.script.stream(request).await?).boxed())
    }
}

struct Pair([Small; 2]);

#[async_trait]
impl Models for Pair {
    async fn resolve(&self, _: &Session, role: Role) -> Result<Arc<dyn Model>, ModelError> {
        Ok(Arc::new(self.0[usize::from(role != Role::Main)].clone()))
    }
}

async fn boot(config: Value) -> Harness {
    let harness = Harness::builder().row("Terret::Commands", json!({})).row("Terret::Compaction", config).boot().await;
    harness.ctx().tool(Pager);
    harness
}

/// Gives the count of overflows too.
async fn small(claims: u64, reports: fn(u64) -> u64) -> (Harness, Arc<Mutex<u32>>) {
    let (harness, overflows) = (boot(json!({})).await, Arc::<Mutex<u32>>::default());
    harness.ctx().add::<dyn Section>(Arc::new(Pager));
    let serve = async |role| {
        let script = harness.model.resolve(&harness.session, role).await.unwrap();
        Small { script, claims, reports, overflows: overflows.clone() }
    };
    let pair = Pair([serve(Role::Main).await, serve(Role::Compactor).await]);
    harness.session.ctx().provide::<dyn Models>(Arc::new(pair)).unwrap();
    (0..100).for_each(|_| _ = harness.model.aside().say(SUMMARY));
    (harness, overflows)
}

fn read_pages(harness: &Harness, numbers: impl IntoIterator<Item = u32>, bytes: usize) {
    numbers.into_iter().for_each(|number| _ = harness.model.call("page", json!({ "number": number, "bytes": bytes })));
    harness.model.say("Done.");
}

async fn talk(harness: &Harness, turns: std::ops::Range<u32>, bytes: usize) {
    for turn in turns {
        harness.model.say(&format!("answer{turn} {}", "x".repeat(bytes)));
        assert_eq!(harness.prompt(&format!("question{turn}")).await.unwrap(), Stop::EndTurn);
    }
}

async fn compactions(harness: &Harness) -> usize {
    harness.events().await.iter().filter(|event| matches!(event, Event::Compacted { .. })).count()
}

#[tokio::test]
async fn a_long_turn_keeps_its_task_its_todos_and_its_newest_step() {
    let reports: [fn(u64) -> u64; 3] = [|tokens| tokens, |_| 0, |tokens| tokens / 20];
    for (index, reports) in reports.into_iter().enumerate() {
        let (harness, overflows) = small(8192, reports).await;
        let todos = vec![Todo { content: "THE TODO".into(), status: TodoStatus::InProgress }];
        harness.session.log(Event::Todos { todos }).await.unwrap();
        read_pages(&harness, 0..40, 1500);
        assert_eq!(harness.prompt("THE TASK").await.unwrap(), Stop::EndTurn);

        for (step, request) in harness.model.requests().iter().enumerate().skip(1) {
            let text = wire(request);
            assert_eq!(text.matches("THE TASK").count(), 1);
            assert!(text.contains(&format!("page{} {}", step - 1, "x".repeat(1500))));
            assert_eq!(text.contains("SUMMARY"), text.contains("[in_progress] THE TODO"));
            assert!(matches!(*request.messages[1], Message::Assistant { .. }));
        }
        assert!((3..20).contains(&compactions(&harness).await));
        assert!(harness.model.aside().requests().iter().all(|request| request.preamble.tools.is_empty()));
        assert!(index > 0 || *overflows.lock() == 0, "with a true count, the window never fills");
    }
}

#[tokio::test]
async fn an_overstated_window_is_learnt_from_one_overflow() {
    let (harness, overflows) = small(128_000, |tokens| tokens).await;
    talk(&harness, 0..30, 2000).await;
    assert_eq!(*overflows.lock(), 1);
    assert!(last(&harness).contains("SUMMARY") && !last(&harness).contains("question0"));
    assert!(serde_json::to_string(&harness.events().await).unwrap().contains("answer0 "));
}

#[tokio::test]
async fn one_result_or_prompt_larger_than_the_window_is_abridged() {
    let (harness, _) = small(8192, |tokens| tokens).await;
    read_pages(&harness, [7], 90_000);
    assert_eq!(harness.prompt("THE TASK").await.unwrap(), Stop::EndTurn);
    assert!(["THE TASK", "page7 x", "x end"].iter().all(|kept| last(&harness).contains(kept)));

    harness.model.say("Done.");
    assert_eq!(harness.prompt(&format!("START {} FINISH", "é".repeat(500_000))).await.unwrap(), Stop::EndTurn);
    assert!(last(&harness).contains("START é") && last(&harness).contains("é FINISH"));
    assert!(notices(&harness).await.contains("Your prompt is too long"));
    talk(&harness, 0..1, 10).await;
}

#[tokio::test]
async fn a_prompt_that_only_just_fits_is_sent_whole() {
    let (harness, prompt) = (boot(json!({})).await, "x".repeat(440_000));
    harness.model.say("Done.");
    harness.prompt(&prompt).await.unwrap();
    assert!(last(&harness).contains(&prompt));
}

#[tokio::test]
async fn reading_the_same_pages_again_and_again_stops_the_turn() {
    let (harness, _) = small(8192, |tokens| tokens).await;
    read_pages(&harness, (0..4).cycle().take(200), 3000);
    assert_eq!(harness.prompt("go").await.unwrap(), Stop::Halted);
    assert!(compactions(&harness).await <= 5 && notices(&harness).await.contains("already made"));
}

#[tokio::test]
async fn a_count_that_never_falls_does_not_compact_every_step() {
    let (harness, _) = small(8192, |_| 8000).await;
    read_pages(&harness, 0..20, 10);
    assert_eq!(harness.prompt("go").await.unwrap(), Stop::EndTurn);
    assert_eq!(compactions(&harness).await, 1);
}

#[tokio::test]
async fn an_overflow_that_never_ends_fails_after_a_few_tries() {
    let harness = boot(json!({})).await;
    talk(&harness, 0..10, 20_000).await;
    (0..50).for_each(|_| _ = harness.model.fail(error(Failure::Overflow { window: None })));
    let failure = harness.prompt("go").await.unwrap_err().to_string();
    assert!(failure.contains("the provider's words") && failure.contains("larger window"));
    assert!((12..=14).contains(&harness.model.requests().len()));
}

#[tokio::test]
async fn a_bad_summary_gives_way_to_a_digest_that_carries_the_last_one() {
    let said = |text: &str, stop| vec![Ok(Chunk::Text(text.into())), Ok(Chunk::Stop(stop))];
    let call = Ok(Chunk::Call(ToolCall::new("page", json!({}))));
    let replies = [
        said(" ", Stop::EndTurn),
        said("I’m sorry, but BAD is all that I can say about this conversation.", Stop::EndTurn),
        said(&"BAD ".repeat(50), Stop::MaxTokens),
        said(&"BAD ".repeat(50), Stop::Refusal),
        [vec![call], said(&"BAD ".repeat(50), Stop::EndTurn)].concat(),
        vec![Err(error(Failure::Quota))],
    ];
    let never = futures::stream::pending().boxed();
    for reply in replies.into_iter().map(|reply| futures::stream::iter(reply).boxed()).chain([never]) {
        let harness = boot(json!({ "timeout_ms": 50, "keep_tokens": 0 })).await;
        harness.model.aside().say(SUMMARY).stream(reply);
        for turns in [0..2, 2..40] {
            talk(&harness, turns, 2000).await;
            harness.prompt("/compact").await.unwrap();
        }
        talk(&harness, 40..41, 0).await;
        let text = last(&harness);
        assert!(["SUMMARY", "question2", "answer39"].iter().all(|kept| text.contains(kept)) && !text.contains("BAD"));
        assert!(text.len() < 20_000 && notices(&harness).await.contains("abridged transcript"));
    }
}

#[tokio::test]
async fn the_command_compacts_and_starts_no_work() {
    let harness = boot(json!({})).await;
    harness.prompt("/compact").await.unwrap();
    assert_eq!(compactions(&harness).await, 0);

    talk(&harness, 0..4, 2000).await;
    harness.model.aside().say(SUMMARY);
    assert_eq!(harness.prompt("/compact the file names").await.unwrap(), Stop::EndTurn);
    assert_eq!(harness.model.requests().len(), 4);
    assert!(wire(&harness.model.aside().requests()[0]).contains("the file names"));
    talk(&harness, 4..5, 0).await;
    let text = last(&harness);
    assert!(text.contains("SUMMARY") && text.contains("answer3") && !text.contains("question0"));
    assert!(!text.contains("<request>"));
}

#[tokio::test]
async fn a_cancel_leaves_the_conversation_as_it_was() {
    let harness = boot(json!({})).await;
    talk(&harness, 0..4, 2000).await;
    let cancel = CancellationToken::new();
    let trigger = cancel.clone();
    let cancel_and_hang = async move {
        trigger.cancel();
        std::future::pending().await
    };
    harness.model.aside().stream(futures::stream::once(cancel_and_hang).boxed());
    assert_eq!(harness.session.prompt(vec![Content::text("/compact")], cancel).await.unwrap(), Stop::Cancelled);
    assert_eq!(compactions(&harness).await, 0);
}
