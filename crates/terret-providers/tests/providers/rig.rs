//! A session whose provider, `mock`, is a scripted server. No test may reach a URL from the catalog.

use std::ops::Deref;
use std::sync::Arc;

use futures::TryStreamExt;
use serde_json::{Value, json};
use terret_core::kernel::BoxError;
use terret_core::log::{Event, Message, Preamble, Stop, ToolCall, ToolSpec, Usage};
use terret_core::model::{Chunk, Model, ModelError, Models, Request, Role};
use terret_core::prelude::*;
use terret_core::seam::{OptionView, SessionOption};
use terret_core::testing::{Builder, Harness};
use terret_testkit::{ModelServer, Reply};

pub(crate) const KEY: &str = "plain-key-0123456789";

pub(crate) struct Rig {
    pub server: ModelServer,
    harness: Harness,
}

impl Deref for Rig {
    type Target = Harness;

    fn deref(&self) -> &Harness {
        &self.harness
    }
}

/// Say it back.
#[derive(Deserialize, JsonSchema)]
struct Words {
    #[serde(default)]
    text: String,
}

struct Echo;

#[async_trait]
impl Tool for Echo {
    type Args = Words;
    const NAME: &str = "echo";
    const TRAITS: Traits = Traits::PURE;

    async fn run(&self, args: Words, _: &Call) -> Result<Output, ToolError> {
        Ok(format!("echo: {}", args.text).into())
    }
}

impl Rig {
    pub(crate) async fn speaking(protocol: &str) -> Self {
        Self::of("mock", json!({"protocol": protocol})).await
    }

    /// Chat Completions, with these traits for the model.
    pub(crate) async fn with_traits(traits: Value) -> Self {
        Self::of("mock", json!({"models": {"m": traits}})).await
    }

    /// This provider, moved to the server, with the model `m`.
    pub(crate) async fn of(provider: &str, config: Value) -> Self {
        Self::of_model(&format!("{provider}/m"), config).await
    }

    pub(crate) async fn of_model(model: &str, mut config: Value) -> Self {
        Self::new(Harness::builder().var("TERRET_API_KEY", KEY), |url| {
            config["base_url"] = url.into();
            json!({"model": {"main": model}, "providers": {model.split_once('/').unwrap().0: config}})
        })
        .await
    }

    /// `config` makes the row's config from the server's URL.
    pub(crate) async fn new(builder: Builder, config: impl FnOnce(&str) -> Value) -> Self {
        let server = ModelServer::start();
        let harness = builder.row("Terret::Models", config(&server.url())).boot().await;
        harness.ctx().tool(Echo);
        Self { server, harness }
    }

    pub(crate) async fn resolve(&self, role: Role) -> Result<Arc<dyn Model>, ModelError> {
        self.ctx().get::<dyn Models>().unwrap().resolve(&self.session, role).await
    }

    pub(crate) async fn ask(&self, request: &Request) -> Result<Vec<Chunk>, ModelError> {
        self.resolve(Role::Main).await?.stream(request).await?.try_collect().await
    }

    /// What the model makes of this response.
    pub(crate) async fn decode(&self, reply: Reply) -> Result<Heard, ModelError> {
        self.server.say(reply);
        self.ask(&request([Message::user("go")])).await.map(Heard::from)
    }

    /// The body that these messages are sent as.
    pub(crate) async fn encode(&self, request: &Request) -> Value {
        self.server.say(Reply::error(400, "only the request matters"));
        self.ask(request).await.unwrap_err();
        self.server.last().json()
    }

    pub(crate) async fn set(&self, key: &str, value: &str) -> Result<(), BoxError> {
        self.session.append(self.option(key).change(&self.session, value).await?).await?;
        Ok(())
    }

    pub(crate) fn view(&self, key: &str) -> Option<OptionView> {
        self.option(key).view(&self.session)
    }

    fn option(&self, key: &str) -> Arc<dyn SessionOption> {
        self.ctx().all::<dyn SessionOption>().iter().find(|option| option.key() == key).unwrap().clone()
    }

    pub(crate) async fn notices(&self) -> Vec<String> {
        let text = |event| if let Event::Notice { text, .. } = event { Some(text) } else { None };
        self.events().await.into_iter().filter_map(text).collect()
    }
}

/// A request that offers one tool.
pub(crate) fn request(messages: impl IntoIterator<Item = Message>) -> Request {
    offering("echo", json!({"type": "object", "properties": {"text": {"type": "string"}}}), messages)
}

pub(crate) fn offering(tool: &str, parameters: Value, messages: impl IntoIterator<Item = Message>) -> Request {
    let tool = ToolSpec { name: tool.into(), description: "Say it back.".into(), parameters };
    let preamble = Arc::new(Preamble { system: "Be brief.".into(), tools: vec![Arc::new(tool)] });
    Request { preamble, messages: messages.into_iter().map(Arc::new).collect(), max_output: None }
}

/// A reply's chunks, gathered.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Heard {
    pub text: String,
    pub thought: String,
    pub reasoning: Vec<Value>,
    /// Each as `name arguments`, with `!` in front if it must not run.
    pub calls: Vec<String>,
    pub usage: Usage,
    pub warnings: Vec<String>,
    pub stop: Option<Stop>,
}

impl From<Vec<Chunk>> for Heard {
    fn from(chunks: Vec<Chunk>) -> Self {
        let mut heard = Self::default();
        for chunk in chunks {
            match chunk {
                Chunk::Text(text) => heard.text += &text,
                Chunk::Thought(text) => heard.thought += &text,
                Chunk::Reasoning(block) => heard.reasoning.push(block),
                Chunk::Call(ToolCall { name, arguments, fault, .. }) => {
                    heard.calls.push(format!("{}{name} {arguments}", fault.map_or("", |_| "!")));
                }
                Chunk::Usage(usage) => heard.usage = usage,
                Chunk::Warning(text) => heard.warnings.push(text),
                Chunk::Stop(stop) => heard.stop = Some(stop),
            }
        }
        heard
    }
}
