//! Pictures, which models take as they are.

use base64::Engine;
use terret_core::log::Content;
use terret_core::tool::Output;

/// The media type of the picture that starts with these bytes, if models take its format.
pub(crate) fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

pub(crate) fn output(mime: &str, bytes: &[u8]) -> Output {
    let base64 = base64::engine::general_purpose::STANDARD.encode(bytes);
    Output { content: vec![Content::Image { mime: mime.into(), base64 }], ..Output::default() }
}
