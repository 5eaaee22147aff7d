//! Which model is meant. Hosted providers are resolved here, and never called.

use std::sync::Arc;

use serde_json::{Value, json};
use terret_core::kernel::{Host, Row, Runtime};
use terret_core::model::{Failure, Model, ModelError, Models, Provider, Role, Script};
use terret_core::prelude::*;
use terret_core::session::Sessions;
use terret_core::testing::Harness;

use crate::rig::{KEY, Rig};

async fn rig(keys: &[&str], model: Value) -> Rig {
    Rig::new(keys.iter().fold(Harness::builder(), |builder, name| builder.var(name, KEY)), |_| json!({"model": model}))
        .await
}

async fn id(rig: &Rig, role: Role) -> String {
    rig.resolve(role).await.unwrap().info().id
}

#[tokio::test]
async fn the_main_model_follows_from_its_name_and_the_keys() {
    for (keys, main, meant) in [
        (&["XAI_API_KEY", "ANTHROPIC_API_KEY"][..], Value::Null, "anthropic/claude-opus-5-6"),
        (&["OPENAI_API_KEY"], json!("gpt-x"), "openai/gpt-x"),
        (&["OPENROUTER_API_KEY"], json!("x-ai/grok"), "openrouter/x-ai/grok"),
        (&["TERRET_API_KEY"], json!("xai/"), "xai/grok-4.7"),
        (&["TERRET_API_KEY"], json!("openrouter/openai/gpt-x"), "openrouter/openai/gpt-x"),
        (&[], json!("ollama/qwen:7b"), "ollama/qwen:7b"),
    ] {
        assert_eq!(id(&rig(keys, json!({"main": main})).await, Role::Main).await, meant);
    }
}

#[tokio::test]
async fn what_is_missing_is_named() {
    for (keys, main, failure, remedy) in [
        (&[][..], Value::Null, Failure::Auth, "ANTHROPIC_API_KEY"),
        (&["TERRET_API_KEY"], Value::Null, Failure::Auth, "TERRET_PROVIDER"),
        (&["OPENAI_API_KEY"], json!("groq/m"), Failure::Auth, "GROQ_API_KEY or TERRET_API_KEY"),
        (&["OPENAI_API_KEY"], json!("openai_compat/m"), Failure::Auth, "TERRET_BASE_URL"),
        (&["OPENAI_API_KEY"], json!("antropic/m"), Failure::BadRequest, "did you mean `anthropic`?"),
    ] {
        let error = rig(keys, json!({"main": main})).await.resolve(Role::Main).await.err().unwrap();
        assert!(error.failure == failure && error.message.contains(remedy), "{error}");
    }
}

#[tokio::test]
async fn a_mistake_in_a_provider_stops_the_boot() {
    let home = tempfile::tempdir().unwrap();
    for (providers, words) in [
        (json!({"olama": {"default_model": "m"}}), "did you mean `ollama`?"),
        (json!({"mine": {"base_url": "localhost:8080"}}), "http://"),
        (json!({"groq": {"headers": {"x-a": "1\r\nx-b: 2"}}}), "`x-a`"),
        (json!({"groq": {"models": {"m": {"windw": 1}}}}), "did you mean `window`?"),
    ] {
        let host = Arc::new(Host::new(home.path().into(), [("HOME", home.path())]));
        let row = Row::new("models", "Terret::Models", json!({"providers": providers}));
        let error = Runtime::boot(host, &[row]).await.err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[tokio::test]
async fn roles_fall_back_to_the_sessions_main_model() {
    let rig = rig(&[], json!({"main": "vllm/big", "titler": "small", "subagent": "ollama/other"})).await;
    rig.set("model", "bigger").await.unwrap();
    assert_eq!([id(&rig, Role::Titler).await, id(&rig, Role::Compactor).await], ["vllm/small", "vllm/bigger"]);
    let child = rig.ctx().get::<Sessions>().unwrap().create_child(&rig.session).await.unwrap();
    let model = rig.ctx().get::<dyn Models>().unwrap().resolve(&child, Role::Main).await.unwrap();
    assert_eq!(model.info().id, "ollama/other");
}

#[tokio::test]
async fn options_change_one_sessions_model() {
    let rig = rig(&["OPENROUTER_API_KEY", "XAI_API_KEY"], json!({"main": "xai/usual"})).await;
    for (key, value, meant) in [
        ("model", "any-id", "xai/any-id"),
        ("provider", "xai", "xai/any-id"),
        ("model", "openrouter/a/b", "openrouter/a/b"),
        ("model", "xai/on-the-gateway", "openrouter/xai/on-the-gateway"),
        ("provider", "xai", "xai/usual"),
    ] {
        rig.set(key, value).await.unwrap();
        assert_eq!(id(&rig, Role::Main).await, meant);
        let [provider, model] = ["provider", "model"].map(|key| rig.view(key).unwrap());
        assert_eq!(format!("{}/{}", provider.current, model.current), meant);
        assert!(model.choices.iter().any(|choice| choice.value == model.current));
    }
    assert!(rig.set("provider", "nobody").await.is_err() && rig.set("effort", "extreme").await.is_err());
}

struct InHouse(Session);

#[async_trait]
impl Provider for InHouse {
    fn name(&self) -> &str {
        "in-house"
    }

    async fn model(&self, id: &str) -> Result<Arc<dyn Model>, ModelError> {
        Script::default().say(id).resolve(&self.0, Role::Main).await
    }
}

#[tokio::test]
async fn a_provider_from_another_crate_is_found_by_name() {
    let rig = rig(&[], json!({"main": "in-house/its-model"})).await;
    rig.ctx().add::<dyn Provider>(Arc::new(InHouse(rig.session.clone())));
    rig.prompt("go").await.unwrap();
    assert!(rig.events().await.contains(&terret_core::log::Event::Text { text: "its-model".into() }));
}
