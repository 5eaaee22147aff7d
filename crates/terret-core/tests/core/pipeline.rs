use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use terret_core::CancellationToken;
use terret_core::log::{Event, Stop, ToolCall};
use terret_core::prelude::*;
use terret_core::testing::Harness;
use terret_core::tool::{Guard, Rewrite, Verdict, pipeline};

/// Say something back,
/// after a while.
#[derive(Deserialize, JsonSchema)]
struct Echo {
    /// What to say.
    text: String,
    /// Milliseconds.
    wait: Option<u64>,
    manner: Option<Manner>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Manner {
    Panic,
    Endless,
}

type Diary = Arc<Mutex<Vec<String>>>;

struct Echoer<const PARALLEL: bool>(Diary);

#[async_trait]
impl<const PARALLEL: bool> Tool for Echoer<PARALLEL> {
    type Args = Echo;
    const NAME: &str = if PARALLEL { "together" } else { "alone" };
    const TRAITS: Traits = if PARALLEL { Traits::PURE } else { Traits::CAUTIOUS };

    async fn run(&self, echo: Echo, _: &Call) -> Result<Output, ToolError> {
        self.0.lock().push(format!("+{}", echo.text));
        tokio::time::sleep(Duration::from_millis(echo.wait.unwrap_or(0))).await;
        self.0.lock().push(format!("-{}", echo.text));
        match echo.manner {
            Some(Manner::Panic) => panic!("on purpose"),
            Some(Manner::Endless) => Ok(format!("first{}last", "é".repeat(1 << 20)).into()),
            None => Ok(echo.text.into()),
        }
    }
}

async fn boot() -> (Harness, Diary) {
    let (harness, diary) = (Harness::builder().boot().await, Diary::default());
    harness.ctx().tool(Echoer::<true>(diary.clone()));
    harness.ctx().tool(Echoer::<false>(diary.clone()));
    (harness, diary)
}

async fn run_all(harness: &Harness, calls: &[(&str, Value)], cancel: &CancellationToken) -> Vec<String> {
    let mut prepared = Vec::new();
    for (tool, arguments) in calls {
        prepared.push(pipeline::prepare(&harness.session, ToolCall::new(*tool, arguments.clone()), cancel).await);
    }
    let step = [Event::StepStarted { model: "m".into() }].into_iter().chain(prepared.iter().map(|call| call.event()));
    harness.session.append(step.chain([Event::StepEnded { stop: Stop::EndTurn }]).collect::<Vec<_>>()).await.unwrap();
    pipeline::run(&harness.session, prepared).await.unwrap();
    let result = |event| if let Event::CallEnded { output, .. } = event { Some(output.text()) } else { None };
    harness.events().await.into_iter().filter_map(result).collect()
}

#[tokio::test]
async fn a_schema_is_plain_and_comes_from_doc_comments() {
    let (harness, _) = boot().await;
    let spec = &pipeline::offered(&harness.session)[0];
    assert_eq!(spec.description, "Say something back, after a while.");
    let properties = json!({
        "text": {"description": "What to say.", "type": "string"},
        "wait": {"description": "Milliseconds.", "type": "integer"},
        "manner": {"type": "string", "enum": ["panic", "endless"]},
    });
    assert_eq!(spec.parameters, json!({"type": "object", "properties": properties, "required": ["text"]}));
}

#[tokio::test]
async fn parallel_calls_overlap_a_serial_one_is_a_barrier_and_results_keep_their_order() {
    let (harness, diary) = boot().await;
    let calls = [
        ("together", json!({"text": "a", "wait": 200})),
        ("together", json!({"text": "b"})),
        ("alone", json!({"text": "c"})),
        ("together", json!({"text": "d"})),
    ];
    assert_eq!(run_all(&harness, &calls, &CancellationToken::new()).await, ["a", "b", "c", "d"]);
    assert_eq!(diary.lock().join(" "), "+a +b -b -a +c -c +d -d");
}

#[tokio::test]
async fn every_kind_of_failure_is_one_result() {
    let (harness, _) = boot().await;
    let calls = [("alon", json!({})), ("alone", json!({"text": 1})), ("alone", json!({"text": "", "manner": "panic"}))];
    insta::assert_snapshot!(run_all(&harness, &calls, &CancellationToken::new()).await.join("\n"), @r"
    there is no tool named `alon`; did you mean `alone`?
    bad arguments for alone: text: invalid type: integer `1`, expected a string
    the tool crashed: on purpose
    ");
}

#[tokio::test]
async fn a_cancel_ends_the_running_call_and_starts_no_other() {
    let (harness, diary) = boot().await;
    let cancel = CancellationToken::new();
    let calls = [("alone", json!({"text": "a", "wait": 3_600_000})), ("alone", json!({"text": "b"}))];
    let (results, ()) = tokio::join!(run_all(&harness, &calls, &cancel), async {
        while diary.lock().is_empty() {
            tokio::task::yield_now().await;
        }
        cancel.cancel();
    });
    assert!(results[0].contains("partly run") && results[1].contains("never ran"));
    assert_eq!(*diary.lock(), ["+a"]);
}

#[tokio::test]
async fn a_long_result_keeps_its_head_and_tail() {
    let text = boot().await.0.call("alone", json!({"text": "", "manner": "endless"})).await.text();
    assert!(text.starts_with("first") && text.ends_with("last") && text.len() < pipeline::LONGEST_RESULT + 100);
}

struct Always(Verdict);

#[async_trait]
impl Guard for Always {
    async fn check(&self, _: &Call) -> Verdict {
        self.0.clone()
    }
}

#[tokio::test]
async fn the_strictest_guard_wins_in_any_order() {
    let ask = Verdict::Ask { reason: "Why not?".into(), rules: Vec::new() };
    let verdicts = [Verdict::Abstain, Verdict::Allow, ask, Verdict::Deny("no".into())];
    for order in (0..64).map(|n| [n % 4, n / 4 % 4, n / 16]) {
        let (harness, diary) = boot().await;
        order.iter().for_each(|&n| drop(harness.ctx().add::<dyn Guard>(Arc::new(Always(verdicts[n].clone())))));
        let (output, strictest) =
            (harness.call("alone", json!({"text": "ran"})).await, order.into_iter().max().unwrap());
        assert!(output.text().contains(["ran", "ran", "nobody is here", "denied: no"][strictest]), "{order:?}");
        assert_eq!(diary.lock().is_empty(), strictest > 1);
    }
}

struct Shout;

#[async_trait]
impl Rewrite for Shout {
    async fn rewrite(&self, _: &Session, call: &mut ToolCall) {
        call.arguments["text"] = call.arguments["text"].as_str().map(str::to_uppercase).into();
    }
}

struct NoShouting;

#[async_trait]
impl Guard for NoShouting {
    async fn check(&self, call: &Call) -> Verdict {
        if call.arguments()["text"] == "RM" { Verdict::Deny("too loud".into()) } else { Verdict::Abstain }
    }
}

#[tokio::test]
async fn a_rewrite_comes_before_every_guard_whatever_the_row_order() {
    let (harness, _) = boot().await;
    harness.ctx().add::<dyn Guard>(Arc::new(NoShouting));
    harness.ctx().add::<dyn Rewrite>(Arc::new(Shout));
    assert_eq!(harness.call("alone", json!({"text": "ls"})).await.text(), "LS");
    assert!(harness.call("alone", json!({"text": "rm"})).await.text().contains("too loud"));
}
