//! Reading what a client sends.

use std::fmt;

use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Fault;

/// The longest frame that is read, in bytes.
pub(crate) const LONGEST_FRAME: usize = 32 << 20;

/// One incoming frame. Ids stay as they were written, so that they go back unchanged.
pub(crate) enum Frame<'a> {
    Request { id: &'a RawValue, method: String, params: Option<&'a RawValue> },
    Notification { method: String, params: Option<&'a RawValue> },
    Response { id: &'a RawValue, outcome: Result<&'a RawValue, &'a RawValue> },
    Invalid { id: &'a RawValue, fault: Fault },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, deserialize_with = "even_null")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

fn even_null<'de, D: Deserializer<'de>>(field: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

impl<'a> Frame<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Self {
        Envelope::parse(bytes).map_or_else(|fault| Self::Invalid { id: RawValue::NULL, fault }, Envelope::classify)
    }
}

impl<'a> Envelope<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Fault> {
        let text = str::from_utf8(bytes).map_err(|_| Fault::NotJson)?.trim_start_matches('\u{feff}').trim_start();
        let envelope = text.starts_with('{').then(|| serde_json::from_str::<Self>(text).ok()).flatten();
        match envelope {
            Some(envelope) if envelope.id.is_none_or(is_id) => Ok(envelope),
            Some(_) => Err(Fault::NotRpc("`id` must be a string or a number")),
            None if serde_json::from_str::<IgnoredAny>(text).is_err() => Err(Fault::NotJson),
            None => Err(Fault::NotRpc("it must be one object with no repeated key, and batches are not supported")),
        }
    }

    fn classify(self) -> Frame<'a> {
        let Self { jsonrpc, id, method, params, result, error } = self;
        let invalid = |problem| Frame::Invalid { id: id.unwrap_or(RawValue::NULL), fault: Fault::NotRpc(problem) };
        match (method.map(|method| serde_json::from_str(method.get())), id, error.map(Err).or(result.map(Ok))) {
            // A response is never answered, even a faulty one: two peers could go on for ever.
            (None, id, Some(outcome)) => Frame::Response { id: id.unwrap_or(RawValue::NULL), outcome },
            _ if jsonrpc.is_none_or(|version| version.get() != r#""2.0""#) => invalid(r#"`jsonrpc` must be "2.0""#),
            (Some(Ok(method)), Some(id), _) => Frame::Request { id, method, params },
            (Some(Ok(method)), None, _) => Frame::Notification { method, params },
            _ => invalid("`method` must be a string"),
        }
    }
}

fn is_id(id: &RawValue) -> bool {
    id.get().starts_with(|first: char| matches!(first, '"' | 'n' | '-' | '0'..='9'))
}

/// Reads a method's params; none count as `{}`. The error says where they are wrong, and not what is there.
pub(crate) fn params<T: DeserializeOwned>(params: Option<&RawValue>) -> Result<T, Fault> {
    let mut source = serde_json::Deserializer::from_str(params.map_or("{}", RawValue::get));
    serde_path_to_error::deserialize(&mut source).map_err(|error| {
        let place = match error.path().iter().len() {
            0 => "params".to_owned(),
            _ => terret_core::text::headline(&error.path().to_string(), 80),
        };
        let message = error.inner().to_string();
        Fault::Params(match message.strip_prefix("missing field `").and_then(|rest| rest.split_once('`')) {
            Some((field, _)) => format!("`{place}` lacks `{field}`"),
            None => format!("`{place}` does not fit the method's schema"),
        })
    })
}

/// The id of a request that is too long to read, if its start shows one, so that the client is not left waiting.
pub(crate) fn id_in_start(start: &[u8]) -> &RawValue {
    #[derive(Default)]
    struct Found<'a> {
        id: Option<&'a RawValue>,
        method: bool,
    }

    impl<'de> Visitor<'de> for &mut Found<'de> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while let Some((key, value)) = fields.next_entry::<&str, &RawValue>()? {
                self.method |= key == "method";
                self.id = self.id.or((key == "id").then_some(value));
            }
            Ok(())
        }
    }

    let mut found = Found::default();
    let start = start.get(..1024).unwrap_or(start);
    // It ends in an error where the start is cut off, having noted what came before.
    let _ = serde_json::Deserializer::from_slice(start).deserialize_map(&mut found);
    found.id.filter(|id| found.method && is_id(id)).unwrap_or(RawValue::NULL)
}
