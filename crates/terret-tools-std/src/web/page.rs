//! Turning a response into what the model is shown. It is converted first and cut after, or markup would fill the room.

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};
use html5ever::tendril::TendrilSink;
use markup5ever_rcdom::RcDom;
use mime::Mime;
use reqwest::StatusCode;
use terret_core::CancellationToken;
use terret_core::prelude::*;
use url::Url;

use crate::blocking::Until;
use crate::cut::Scissors;
use crate::image;
use crate::saved::Draft;

const SHOWN: usize = 40_000;
/// The converter recurses, and so what is nested more deeply than this is left out.
const DEEPEST: usize = 128;
const NOT_CONTENT: [&str; 7] = ["script", "style", "noscript", "template", "svg", "iframe", "head"];

pub(super) struct Page {
    /// Where it was found, after any redirects.
    pub(super) url: Url,
    pub(super) status: StatusCode,
    pub(super) kind: Option<Mime>,
    pub(super) body: Vec<u8>,
    /// Whether `body` is all of it.
    pub(super) whole: bool,
}

impl Page {
    pub(super) fn render(self, call: &Call, abandoned: &CancellationToken) -> Result<Output, ToolError> {
        if let Some(mime) = image::media_type(&self.body).filter(|_| self.whole && self.status.is_success()) {
            return Ok(image::output(mime, &self.body));
        }
        let heading = format!("{} ({})", self.url, self.status);
        let charset = self.kind.as_ref().and_then(|kind| kind.get_param(mime::CHARSET));
        let encoding = charset.and_then(|name| Encoding::for_label(name.as_str().as_bytes())).unwrap_or(UTF_8);
        let (text, ..) = encoding.decode(&self.body);
        let kind = self.kind.as_ref().map_or("of no stated type", Mime::essence_str);
        if text.contains('\0') || kind == "application/pdf" {
            return Err(ToolError::new(format!("{heading} is binary ({kind}), and cannot be shown")));
        }
        let text = if kind.contains("html") { markdown(&text, abandoned)?.into() } else { text };

        let mut shown = format!("{heading}\n\n");
        if text.len() <= SHOWN {
            shown += &text;
        } else {
            let head = Scissors::of(call.ctx()).split(&text, SHOWN).0;
            let copy = Draft::new(call.ctx()).and_then(|mut copy| copy.push(&text).map(|()| copy.keep(call)));
            let rest = copy.map_or("No copy could be saved".into(), |path| format!("Read or Grep {path} for the rest"));
            shown += &format!("{head}\n[Cut in line {}. {rest}.]", head.matches('\n').count() + 1);
        }
        if !self.whole {
            shown += &format!("\n[The download was cut at {} bytes.]", self.body.len());
        }
        Ok(Output { failed: !self.status.is_success(), ..shown.into() })
    }
}

fn markdown(html: &str, abandoned: &CancellationToken) -> std::io::Result<String> {
    // Parsing takes quadratic time on some markup, so it is fed from a reader that the deadline can stop.
    let parser = html5ever::parse_document(RcDom::default(), Default::default()).from_utf8();
    let dom = parser.read_from(&mut Until(abandoned, html.as_bytes()))?;
    let nesting_depth_limit = NestingDepthLimit::Omit(DEEPEST);
    let options = Options { nesting_depth_limit, pad_table_cells: false, ul_bullet_spacing: 1, ..Options::default() };
    HtmlToMarkdown::builder().options(options).skip_tags(NOT_CONTENT.into()).build().convert(&dom.document)
}
