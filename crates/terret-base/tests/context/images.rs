use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::{ImageFormat, Rgb, RgbImage};
use serde_json::{Value, json};
use terret_core::CancellationToken;
use terret_core::log::{Content, Event, Message, Stop};
use terret_core::model::Failure;
use terret_core::prelude::*;
use terret_core::session::{Logged, TurnError};
use terret_core::testing::Harness;

use crate::{error, last, notices};

fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let noise = |x: u32, y: u32| (x * 31 + y * 17).wrapping_mul(2_654_435_761).rotate_left(x % 13).to_le_bytes();
    let mut bytes = Cursor::new(Vec::new());
    let image = RgbImage::from_fn(width, height, |x, y| Rgb(std::array::from_fn(|channel| noise(x, y)[channel])));
    image.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn labelled_png(bytes: &[u8]) -> Content {
    Content::Image { mime: "image/png".into(), base64: STANDARD.encode(bytes) }
}

/// Returns the image that it is given.
#[derive(Deserialize, JsonSchema)]
struct Show {
    image: Content,
}

struct Shower;

#[async_trait]
impl Tool for Shower {
    type Args = Show;
    const NAME: &str = "show";

    async fn run(&self, args: Show, _: &Call) -> Result<Output, ToolError> {
        Ok(Output { content: vec![args.image], ..Output::default() })
    }
}

async fn boot(config: Value) -> Harness {
    let harness = Harness::builder().row("Terret::Images", config).boot().await;
    harness.ctx().tool(Shower);
    harness
}

async fn send(harness: &Harness, image: Content) -> Result<Stop, TurnError> {
    harness.session.prompt(vec![image], CancellationToken::new()).await
}

/// What an image becomes, which is the same in a prompt and in a result.
async fn admitted(config: Value, image: Content) -> Content {
    let harness = boot(config).await;
    harness.model.say("Seen.");
    send(&harness, image.clone()).await.unwrap();
    let result = harness.call("show", json!({ "image": image })).await.content;
    assert_eq!(*harness.model.requests()[0].messages[0], Message::User { content: result.clone(), source: None });
    result[0].clone()
}

fn opened(content: &Content) -> (&str, (u32, u32), usize) {
    let Content::Image { mime, base64 } = content else { panic!("{content}") };
    let bytes = STANDARD.decode(base64).unwrap();
    (mime, image::load_from_memory(&bytes).unwrap().into_rgb8().dimensions(), bytes.len())
}

#[tokio::test]
async fn an_image_that_fits_keeps_its_bytes_and_gets_its_true_type() {
    let jpeg = picture(8, 8, ImageFormat::Jpeg);
    let expected = Content::Image { mime: "image/jpeg".into(), base64: STANDARD.encode(&jpeg) };
    assert_eq!(admitted(json!({}), labelled_png(&jpeg)).await, expected);
}

#[tokio::test]
async fn a_large_image_is_scaled_down() {
    let wide = admitted(json!({}), labelled_png(&picture(9000, 9, ImageFormat::Png))).await;
    assert_eq!(opened(&wide).1, (2000, 2));
    let heavy = admitted(json!({ "max_bytes": 3000 }), labelled_png(&picture(200, 200, ImageFormat::Png))).await;
    assert!(opened(&heavy).2 <= 3000);
    let gif = admitted(json!({}), labelled_png(&picture(8, 8, ImageFormat::Gif))).await;
    assert_eq!(opened(&gif).0, "image/png");
}

#[tokio::test]
async fn a_bad_image_becomes_a_line_that_says_why() {
    let whole = picture(50, 50, ImageFormat::Png);
    let mut bomb = picture(1, 1, ImageFormat::Gif);
    bomb[6..10].fill(0xff);
    let garbled = Content::Image { mime: "image/png".into(), base64: "not base64!".into() };
    let cases = [
        (garbled, "base64"),
        (labelled_png(b""), "not a whole"),
        (labelled_png(&whole[..whole.len() / 2]), "not a whole"),
        (labelled_png(&bomb), "pixels"),
    ];
    for (image, cause) in cases {
        let line = admitted(json!({}), image).await.to_string();
        assert!(line.contains("left out") && line.contains(cause), "{line}");
    }
}

#[tokio::test]
async fn a_rejected_image_is_withheld_from_then_on() {
    let (harness, image) = (boot(json!({})).await, labelled_png(&picture(4, 4, ImageFormat::Png)));
    let images_sent = || last(&harness).matches("base64").count();
    harness.model.fail(error(Failure::BadRequest)).say("No picture.").say("Still none.").say("One picture.");
    assert_eq!(send(&harness, image.clone()).await.unwrap(), Stop::EndTurn);
    assert!(notices(&harness).await.contains("the provider's words"));
    harness.prompt("go on").await.unwrap();
    assert_eq!((harness.model.requests().len(), images_sent()), (3, 0));
    send(&harness, image).await.unwrap();
    assert_eq!(images_sent(), 1);
}

#[tokio::test]
async fn an_error_with_another_cause_withholds_nothing() {
    let harness = boot(json!({})).await;
    harness.model.fail(error(Failure::BadRequest)).fail(error(Failure::BadRequest)).say("Seen.");
    send(&harness, labelled_png(&picture(4, 4, ImageFormat::Png))).await.unwrap_err();
    harness.prompt("again").await.unwrap();
    assert!(last(&harness).contains("base64"));
}

#[tokio::test]
async fn an_image_that_comes_during_a_turn_is_checked_too() {
    let harness = boot(json!({})).await;
    let session = harness.session.clone();
    harness.ctx().observe(move |logged: &Logged| {
        if logged.records.iter().any(|record| matches!(record.event, Event::CallStarted { .. })) {
            session.post(Event::User { content: vec![labelled_png(b"not an image")] });
        }
    });
    harness.model.call("show", json!({"image": Content::text("none")})).say("done");
    harness.prompt("go").await.unwrap();
    assert!(json!(harness.model.requests()[1].messages).to_string().contains("an image was left out"));
}
