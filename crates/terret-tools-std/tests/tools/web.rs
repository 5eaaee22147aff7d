use terret_testkit::{ModelServer, Reply};

use super::*;

fn page(kind: &str, body: impl Into<Vec<u8>>) -> Reply {
    Reply { headers: Vec::new(), ..Reply::raw([body]) }.header("content-type", kind)
}

fn redirect(to: &str) -> Reply {
    Reply { status: 302, ..page("text/plain", "") }.header("location", to)
}

async fn site(config: Value) -> (Harness, ModelServer, Value) {
    let server = ModelServer::plain();
    let arguments = json!({"url": server.origin()});
    (rows().row("Terret::Std::WebFetch", config).boot().await, server, arguments)
}

async fn open_site() -> (Harness, ModelServer, Value) {
    site(json!({"allow": ["127.0.0.1"]})).await
}

#[tokio::test]
async fn nothing_is_reached_unless_its_address_is_allowed() {
    for (config, host, cause) in [
        (json!({}), "127.0.0.1", "is not allowed"),
        (json!({"allow": ["*"]}), "127.0.0.1", "not a public address"),
        (json!({"allow": ["localhost"]}), "localhost", "not a public address"),
        (json!({"allow": ["127.0.0.1"], "deny": ["127.*"]}), "127.0.0.1", "`deny` list"),
    ] {
        let (harness, server, _) = site(config).await;
        assert_has(
            fails(&harness, "WebFetch", json!({"url": server.origin().replace("127.0.0.1", host)})).await,
            cause,
        );
        assert!(server.requests().is_empty());
    }
}

#[tokio::test]
async fn html_comes_as_markdown() {
    let (harness, server, url) = open_site().await;
    let html = b"<head><title>t</title></head><script>noise()</script><h1>Caf\xe9</h1><p>See <a href=/b>this</a>.";
    server.say(redirect("/moved")).say(page("text/html; charset=ISO-8859-1", html));
    let expected = format!("{}/moved (200 OK)\n\n# Café\n\nSee [this](/b).", server.origin());
    assert_eq!(ok(&harness, "WebFetch", url).await, expected);
    assert!(server.last().headers["user-agent"].starts_with("Terret/"));
}

#[tokio::test]
async fn every_hop_is_checked() {
    let rules = json!({"patterns": ["WebFetch(127.0.0.1)"]});
    let builder = rows().row("Terret::Std::WebFetch", json!({"allow": ["127.0.0.1", "localhost"]}));
    let by_rule = builder.row("Terret::AllowList", rules).boot().await;
    let (by_list, server, url) = open_site().await;
    for harness in [&by_list, &by_rule] {
        server.say(redirect(&server.origin().replace("127.0.0.1", "localhost")));
        assert_has(fails(harness, "WebFetch", url.clone()).await, "not followed");
        assert_eq!(server.take_requests().len(), 1);
    }
    server.otherwise(|_| redirect("/again"));
    assert_has(fails(&by_list, "WebFetch", url).await, "more than 10 times");
}

#[tokio::test]
async fn errors_and_binaries_are_named() {
    let (harness, server, url) = open_site().await;
    server.say(Reply { status: 404, ..page("text/plain", "gone") }).say(page("application/zip", "PK\0\0"));
    assert_has(fails(&harness, "WebFetch", url.clone()).await, "(404 Not Found)\n\ngone");
    assert_has(fails(&harness, "WebFetch", url).await, "binary (application/zip)");
    assert_has(fails(&harness, "WebFetch", json!({"url": "docs"})).await, "not valid");
}

#[tokio::test]
async fn a_long_page_is_converted_before_it_is_cut() {
    let (harness, server, url) = site(json!({"allow": ["127.0.0.1"], "max_bytes": 300_000})).await;
    let paragraphs: String = (0..20_000).map(|n| format!("<p>paragraph {n}")).collect();
    server.say(page("text/html", format!("<style>{}</style>{paragraphs}", " ".repeat(100_000))));
    let text = ok(&harness, "WebFetch", url).await;
    assert!(text.len() < 41_000 && text.contains("paragraph 0\n") && text.ends_with("cut at 300000 bytes.]"));
    assert_has(ok(&harness, "Grep", json!({"pattern": "h 9000$", "path": saved_path(&text)})).await, "/terret/output");
}

#[tokio::test]
async fn one_deadline_covers_a_slow_host_and_a_heavy_page() {
    let (harness, server, url) = site(json!({"allow": ["127.0.0.1"], "timeout_ms": 500})).await;
    server.say(Reply::raw(["drip"; 1000]).paced(Duration::from_millis(50)));
    server.say(page("text/html", "<div>".repeat(1_000_000)));
    for _ in 0..2 {
        assert_has(fails(&harness, "WebFetch", url.clone()).await, "took more than 500ms");
    }
}

#[tokio::test]
async fn deep_nesting_overflows_no_stack() {
    let (harness, server, url) = open_site().await;
    server.say(page("text/html", format!("<p>top</p>{}", "<ul><li><b><table><td>".repeat(1000))));
    assert_has(ok(&harness, "WebFetch", url).await, "top");
}
