//! What kind of failure each error is.

use std::time::Duration;

use serde_json::{Value, json};
use terret_core::model::Failure;
use terret_testkit::Reply;

use crate::rig::{KEY, Rig};
use crate::streams::named;

fn after(seconds: f64) -> Failure {
    Failure::Transient { retry_after: Some(Duration::from_secs_f64(seconds)) }
}

#[tokio::test]
async fn errors_are_classified_alike_in_a_response_and_in_a_stream() {
    use Failure::{Auth, BadRequest, Quota};
    let transient = Failure::Transient { retry_after: None };
    let overflow = |window| Failure::Overflow { window };
    let cases = [
        (401, "Incorrect API key provided", Auth),
        (400, "API key not valid. Please pass a valid API key.", Auth),
        (402, "Add funds", Quota),
        (400, "Your credit balance is too low", Quota),
        (400, "You have reached your specified API usage limits.", Quota),
        (404, "no such model", BadRequest),
        (408, "timed out", transient),
        (529, "Overloaded", transient),
        (429, "Too many tokens: prompt is too long for this minute", transient),
        (429, "You exceeded your current quota. Please retry in 37.5s.", after(37.5)),
        (429, "Rate limit reached. Please try again in 1m2s. Need more?", after(62.0)),
        (429, "Try again in 20 seconds.", after(20.0)),
        (
            400,
            "This model's maximum context length is 32768 tokens. However, you requested 40000",
            overflow(Some(32_768)),
        ),
        (400, "request (9000 tokens) exceeds the available context size (8192 tokens)", overflow(Some(8192))),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", overflow(Some(200_000))),
        (
            400,
            "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576)",
            overflow(Some(1_048_576)),
        ),
        (400, "This model's maximum prompt length is 131,072 but the request contains 140000", overflow(Some(131_072))),
        (400, "Your request exceeded model token limit: 262144", overflow(Some(262_144))),
        (400, "Range of input length should be [1, 30720]", overflow(Some(30_720))),
        (400, "prompt too long; exceeded max context length by 900 tokens", overflow(None)),
        (500, "no user query found in messages", overflow(None)),
        (413, "Request exceeds the maximum allowed number of bytes", overflow(None)),
    ];
    let rig = Rig::speaking("chat").await;
    for (status, words, failure) in cases {
        let body = json!({"error": {"code": status, "message": words}});
        for reply in [Reply::error(status, words), Reply::json(200, &body), Reply::events([body.clone()])] {
            let error = rig.decode(reply).await.unwrap_err();
            assert!(error.failure == failure && error.message.contains(words), "{error:?}");
        }
    }
}

#[tokio::test]
async fn codes_count_before_words() {
    let event = |error: Value| named([json!({"type": "error", "error": error})]);
    let failed = |error: Value| named([json!({"type": "response.failed", "response": {"error": error}})]);
    let transient = Failure::Transient { retry_after: None };
    for (protocol, reply, failure) in [
        ("chat", Reply::json(429, &json!({"error": {"code": "insufficient_quota", "message": "no"}})), Failure::Quota),
        ("messages", event(json!({"type": "overloaded_error", "message": "no"})), transient),
        ("messages", event(json!({"type": "invalid_request_error", "message": "no"})), Failure::BadRequest),
        (
            "responses",
            event(json!({"code": "context_length_exceeded", "message": "no"})),
            Failure::Overflow { window: None },
        ),
        ("responses", failed(json!({"code": "server_error", "message": "no"})), transient),
        ("responses", failed(json!({"code": "invalid_prompt", "message": "no"})), Failure::BadRequest),
        ("responses", failed(json!({"code": "empty_image_file", "message": "no"})), Failure::BadRequest),
        ("responses", failed(json!({"code": "data_residency_mismatch", "message": "no"})), Failure::BadRequest),
    ] {
        let error = Rig::speaking(protocol).await.decode(reply).await.unwrap_err();
        assert!(error.failure == failure && error.message.ends_with(": no"), "{error:?}");
    }
}

#[tokio::test]
async fn bodies_of_any_shape_keep_their_words() {
    let rig = Rig::speaking("chat").await;
    for reply in [
        Reply::json(422, &json!({"object": "error", "message": {"detail": [{"msg": "its own words"}]}})),
        Reply::json(400, &json!([{"error": {"message": "its own words"}}])),
        Reply::json(400, &json!({"error": "its own words"})),
        Reply::json(
            400,
            &json!({"error": {"message": "Provider returned error", "metadata": {"raw": "its own words"}}}),
        ),
        Reply { status: 502, ..Reply::raw(["<h1>its own words</h1>"]) },
        Reply::events([json!({"object": "error", "message": "its own words", "code": 400})]),
        Reply::raw(["\n", " \n", r#"{"error": {"message": "its own words"}}"#]),
        Reply::raw(["<html>its own words</html>"]),
        Reply::events([json!({"choices": [{"error": {"message": "its own words"}}]})]),
    ] {
        let error = rig.decode(reply).await.unwrap_err();
        assert!(error.message.contains("its own words"), "{error}");
    }
}

#[tokio::test]
async fn retry_after_is_read_in_each_of_its_forms() {
    let rig = Rig::speaking("chat").await;
    let failure =
        async |name, value| rig.decode(Reply::error(429, "wait").header(name, value)).await.unwrap_err().failure;
    assert_eq!(failure("retry-after", "3").await, after(3.0));
    assert_eq!(failure("retry-after-ms", "250").await, after(0.25));
    assert_eq!(failure("retry-after", "-1").await, Failure::Transient { retry_after: None });
    let dated = failure("retry-after", "Fri, 31 Dec 2100 23:59:59 GMT").await;
    assert!(matches!(dated, Failure::Transient { retry_after: Some(wait) } if wait.as_secs() > 86_400));
}

#[tokio::test]
async fn an_error_names_the_source_of_the_key_and_never_the_key() {
    let error = Rig::speaking("chat").await.decode(Reply::error(401, &format!("{KEY} is wrong"))).await.unwrap_err();
    assert!(!error.message.contains(KEY) && error.message.contains("TERRET_API_KEY"), "{error}");
}
