//! Windows and prices from a provider's own list of models.

use std::time::Duration;

use serde_json::json;
use terret_core::kernel::{Row, Runtime};
use terret_core::model::{DEFAULT_WINDOW, Role};
use terret_core::testing::Harness;
use terret_providers::{Price, Providers};
use terret_testkit::{PATIENCE, Reply};

use crate::rig::Rig;

fn list_models(rig: &Rig) {
    let data = json!([
        {"id": "m", "context_length": 64_000, "pricing": {"prompt": "0.000002", "completion": "0.000008"}},
        {"id": "routed", "meta": {"n_ctx": 8192}, "pricing": {"prompt": "-1", "completion": "-1"}},
        {"id": "bare", "max_input_tokens": null},
    ]);
    rig.server.aside(move |_| Reply::json(200, &json!({"data": data})));
}

#[tokio::test]
async fn the_listing_is_fetched_once_after_the_first_reply_and_cached() {
    let rig = Rig::speaking("chat").await;
    list_models(&rig);
    let model = rig.resolve(Role::Main).await.unwrap();
    assert!(rig.view("model").is_some() && model.info().window == DEFAULT_WINDOW && rig.server.asides().is_empty());

    rig.prompt("go").await.unwrap();
    let listed = async {
        while model.info().window != 64_000 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(PATIENCE, listed).await.unwrap();
    let cost = rig.decode(Reply::text(["a"])).await.unwrap().usage.cost.unwrap();
    assert!((cost - 0.00028).abs() < 1e-12, "{cost}");

    let config = json!({"model": {"main": "mock/m"}, "providers": {"mock": {"base_url": rig.server.url()}}});
    let later = Runtime::boot(rig.ctx().host().clone(), &[Row::new("models", "Terret::Models", config)]).await.unwrap();
    let models = later.ctx().get::<dyn terret_core::model::Models>().unwrap();
    assert_eq!(models.resolve(&rig.session, Role::Main).await.unwrap().info().window, 64_000);
    assert_eq!(rig.server.asides().len(), 1);
}

#[tokio::test]
async fn the_profile_outranks_the_listing_and_the_unknown_stays_unknown() {
    let rig = Rig::with_traits(json!({"window": 1000})).await;
    list_models(&rig);
    let summary = rig.ctx().get::<Providers>().unwrap().summary("mock").await.unwrap();
    let models: Vec<_> = summary.models.iter().map(|model| (model.id.as_str(), model.window, model.price)).collect();
    let price = Price { input: 2.0, output: 8.0, cache_read: None, cache_write: None };
    assert_eq!(
        models,
        [("mock/m", Some(1000), Some(price)), ("mock/routed", Some(8192), None), ("mock/bare", None, None)]
    );
}

#[tokio::test]
async fn a_url_alone_is_enough() {
    let rig = Rig::new(Harness::builder(), |url| json!({"model": {"base_url": url}})).await;
    rig.prompt("go").await.unwrap();
    assert_eq!(rig.server.last().json()["model"], "mock-model");
}
