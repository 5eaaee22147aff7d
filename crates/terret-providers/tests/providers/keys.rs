//! Which key is sent, and where it is not.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use serde_json::{Value, json};
use terret_core::kernel::{Descriptor, Host};
use terret_core::model::{BaseUrlAllowed, Failure, Models, Role};
use terret_core::testing::Harness;
use terret_providers::Providers;
use terret_testkit::{ModelServer, Reply};

use crate::rig::{KEY, Rig};

async fn rig(vars: &[(&str, &str)], mut config: Value) -> Rig {
    let builder = vars.iter().fold(Harness::builder(), |builder, (name, value)| builder.var(name, value));
    Rig::new(builder, |url| {
        config["base_url"] = url.into();
        json!({"model": {"main": "groq/m"}, "providers": {"groq": config}})
    })
    .await
}

async fn key_sent(rig: &Rig) -> Option<String> {
    rig.prompt("go").await.unwrap();
    Some(rig.server.last().headers.get("authorization")?.strip_prefix("Bearer ")?.into())
}

fn providers(rig: &Rig) -> Arc<Providers> {
    rig.ctx().get().unwrap()
}

#[tokio::test]
async fn the_first_place_that_has_a_key_wins_and_it_becomes_a_secret() {
    let vars = [("TERRET_API_KEY", "from-the-main-variable"), ("GROQ_API_KEY", " from-the-usual-variable\r\n")];
    let command = json!({"key_command": "printf 'from-the-command\\nand a note'"});
    for (vars, config, wins) in [
        (&vars[..], json!({"key": "from-the-profile"}), "from-the-main-variable"),
        (&vars[1..], json!({"key": "from-the-profile"}), "from-the-profile"),
        (&vars[1..], command.clone(), "from-the-usual-variable"),
        (&[], command, "from-the-command"),
        (&[], json!({}), "from-the-login"),
    ] {
        let rig = rig(vars, config).await;
        providers(&rig).store_key("groq", "from-the-login\n").unwrap();
        assert_eq!(key_sent(&rig).await.as_deref(), Some(wins));
        assert!(rig.ctx().host().secrets().contains(&wins.to_owned()));
    }
}

#[tokio::test]
async fn every_visible_key_is_a_secret_from_the_start() {
    let config =
        json!({"key_env": "ODD_NAME", "headers": {"Authorization": "Token header-secret", "X-Team": "not-a-secret"}});
    let rig = rig(&[("ODD_NAME", "odd-secret"), ("XAI_API_KEY", "unused-secret")], config).await;
    assert_eq!(*rig.ctx().host().secrets(), ["header-secret", "odd-secret", "unused-secret"]);
    rig.prompt("go").await.unwrap();
    let headers = rig.server.last().headers;
    assert_eq!([&headers["authorization"], &headers["x-team"]], ["Token header-secret", "not-a-secret"]);
}

#[tokio::test]
async fn a_custom_url_needs_no_key_unless_the_profile_names_one() {
    assert_eq!(key_sent(&rig(&[], json!({})).await).await, None);
    let rig = rig(&[], json!({"key_env": "GATEWAY_KEY"})).await;
    let error = rig.ctx().get::<dyn Models>().unwrap().authenticate().await.unwrap_err();
    assert!(error.failure == Failure::Auth && error.message.contains("GATEWAY_KEY"), "{error}");
}

#[tokio::test]
async fn the_main_key_is_not_lent_to_another_provider() {
    let other = ModelServer::start();
    let rig = Rig::new(
        Harness::builder().var("TERRET_API_KEY", KEY),
        |url| json!({"model": {"main": "m", "base_url": url}, "providers": {"other": {"base_url": other.url()}}}),
    )
    .await;
    rig.set("provider", "other").await.unwrap();
    rig.prompt("go").await.unwrap();
    assert!(!format!("{:?}{:?}", other.requests(), other.asides()).contains(KEY));
    rig.set("provider", "anthropic").await.unwrap();
    assert_eq!(rig.resolve(Role::Main).await.err().unwrap().failure, Failure::Auth);
}

#[tokio::test]
async fn a_sessions_own_url_needs_leave_and_gets_no_key_or_header() {
    let (rig, other) =
        (rig(&[("GROQ_API_KEY", KEY)], json!({"headers": {"x-team": "ours"}})).await, ModelServer::start());
    assert!(rig.view("baseUrl").is_none() && rig.set("baseUrl", &other.url()).await.is_err());

    let leave = rig.session.ctx().provide(Arc::new(BaseUrlAllowed)).unwrap();
    for unfit in ["file:///tmp", "http://me:password@127.0.0.1"] {
        assert!(rig.set("baseUrl", unfit).await.is_err());
    }
    rig.set("baseUrl", &format!("{}/v2", rig.server.origin())).await.unwrap();
    assert_eq!(key_sent(&rig).await.as_deref(), Some(KEY));
    assert_eq!(rig.server.last().path, "/v2/chat/completions");

    rig.set("baseUrl", &other.url()).await.unwrap();
    rig.prompt("go").await.unwrap();
    assert!(["authorization", "x-team"].iter().all(|name| !other.last().headers.contains_key(*name)));

    leave.remove();
    rig.prompt("go").await.unwrap();
    assert_eq!(other.requests().len(), 1);
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_origin() {
    let (rig, other) = (Rig::speaking("chat").await, ModelServer::plain());
    let redirect = |to: &str| Reply::error(307, "moved").header("location", to);
    rig.decode(redirect("/moved")).await.unwrap();
    assert_eq!(rig.server.last().path, "/moved");
    let error = rig.decode(redirect(&other.url())).await.unwrap_err();
    assert!(error.message.contains(&other.url()) && other.requests().is_empty(), "{error}");
}

#[tokio::test]
async fn a_command_runs_once_and_again_when_its_key_is_refused() {
    let rig = rig(&[], json!({"key_command": "printf x >> runs; echo key-number-$(cat runs)"})).await;
    for _ in 0..2 {
        assert_eq!(key_sent(&rig).await.unwrap(), "key-number-x");
    }
    rig.server.say(Reply::error(401, "expired"));
    assert_eq!(key_sent(&rig).await.unwrap(), "key-number-xx");
}

#[tokio::test]
async fn a_failing_command_is_quoted() {
    let error =
        rig(&[], json!({"key_command": "echo vault is locked >&2; exit 3"})).await.prompt("go").await.unwrap_err();
    assert!(error.to_string().contains("vault is locked"), "{error}");
}

#[tokio::test]
async fn a_stored_key_is_private_bound_to_its_origin_and_can_be_forgotten() {
    let rig = rig(&[], json!({})).await;
    assert!(providers(&rig).store_key("groq", "two words").is_err());
    let path = providers(&rig).store_key("groq", KEY).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let stored = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, stored.replace("127.0.0.1", "127.0.0.2")).unwrap();
    assert_eq!(key_sent(&rig).await, None);
    std::fs::write(&path, format!("\u{feff}{}", stored.replace('\n', "\r\n"))).unwrap();
    assert_eq!(key_sent(&rig).await.as_deref(), Some(KEY));

    std::fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    assert!(rig.prompt("go").await.unwrap_err().to_string().contains("chmod 600"));
    rig.ctx().get::<dyn Models>().unwrap().logout().await.unwrap();
    assert_eq!(key_sent(&rig).await, None);
}

#[tokio::test]
async fn a_damaged_file_is_named_and_left_as_it_is() {
    let rig = rig(&[], json!({})).await;
    let path = providers(&rig).store_key("groq", KEY).unwrap();
    let damaged = format!("{{\"groq\": \"{KEY}\"}}");
    std::fs::write(&path, &damaged).unwrap();
    let error = providers(&rig).store_key("groq", "another-key").unwrap_err().message;
    assert!(error.contains("credentials.json is damaged") && !error.contains(KEY), "{error}");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), damaged);
}

#[tokio::test]
async fn the_doctor_names_keys_without_showing_them() {
    let home = tempfile::tempdir().unwrap();
    let host = Host::new(home.path().into(), [("HOME", home.path().to_str().unwrap()), ("XAI_API_KEY", KEY)]);
    let row = Descriptor::linked().into_iter().find(|plugin| plugin.name == "Terret::Models").unwrap();
    let findings = format!("{:?}", row.diagnose(&json!({}), &host).await.unwrap());
    assert!(findings.contains("xai has a key from XAI_API_KEY") && !findings.contains(KEY), "{findings}");
}

#[tokio::test]
async fn the_main_key_does_not_go_to_a_provider_that_nobody_named() {
    let home = tempfile::tempdir().unwrap();
    let vars = [("HOME", home.path().to_str().unwrap()), ("XAI_API_KEY", KEY), ("TERRET_API_KEY", "someone-elses-key")];
    let host = Host::new(home.path().into(), vars);
    let row = Descriptor::linked().into_iter().find(|plugin| plugin.name == "Terret::Models").unwrap();
    for (main, source) in [(Value::Null, "XAI"), (json!("bare-id"), "XAI"), (json!("xai/"), "TERRET")] {
        let findings = format!("{:?}", row.diagnose(&json!({"model": {"main": main}}), &host).await.unwrap());
        assert!(findings.contains(&format!("with the key from {source}_API_KEY")), "{findings}");
    }
}

#[tokio::test]
async fn a_key_in_the_query_stays_out_of_errors() {
    let query = format!("?api-key={KEY}&sig=a-signature");
    let config = |url: &str| json!({"model": {"main": "m", "base_url": format!("{url}{query}")}});
    let (rig, other) = (Rig::new(Harness::builder(), config).await, ModelServer::plain());
    let moved = Reply::error(308, "moved").header("location", &format!("{}{query}", other.url()));
    for reply in [moved, Reply::error(404, &format!("Cannot POST /v1/chat/completions?api-key={KEY}"))] {
        let error = rig.decode(reply).await.unwrap_err().message;
        assert!(!error.contains(KEY) && !error.contains("a-signature"), "{error}");
    }
}
