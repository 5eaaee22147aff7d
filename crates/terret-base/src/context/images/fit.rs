//! Turns whatever claims to be an image into one that providers accept.

use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};
use terret_core::log::Content;

/// The largest image that is read, in bytes.
const LARGEST_FILE: usize = 32 << 20;
/// The most memory that its pixels may take, in bytes.
const LARGEST_DECODED: u64 = 256 << 20;

/// Why an image cannot be sent.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unfit {
    #[error("it is over {} MiB", LARGEST_FILE >> 20)]
    TooLarge,
    #[error("its pixels would take over {} MiB; scale it down", LARGEST_DECODED >> 20)]
    TooManyPixels,
    #[error("its data is not base64 ({0})")]
    Base64(#[from] base64::DecodeError),
    #[error("it is not a whole PNG, JPEG, GIF or WebP image ({0})")]
    Unreadable(#[from] ImageError),
    #[error("no size of it fits `max_bytes`")]
    NeverFits,
    #[error("its decoder crashed")]
    Crashed,
}

/// The image within these limits, under its true type. One that already fits keeps its bytes.
pub(super) fn fit(base64: &str, max_side: u32, max_bytes: usize) -> Result<Content, Unfit> {
    if base64.len() / 4 * 3 > LARGEST_FILE {
        return Err(Unfit::TooLarge);
    }
    let unwrapped: Vec<u8> = base64.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let bytes = STANDARD_PAD_INDIFFERENT.decode(unwrapped)?;
    let format = image::guess_format(&bytes)?;
    let mut image = decode(&bytes, format)?;
    let mut side = image.width().max(image.height());
    // A GIF may be animated, which some providers refuse, so it becomes its first frame.
    if side <= max_side && bytes.len() <= max_bytes && format != ImageFormat::Gif {
        return Ok(content(format, &bytes));
    }

    side = side.min(max_side);
    while side > 0 {
        if side < image.width().max(image.height()) {
            image = image.thumbnail(side, side);
        }
        // PNG keeps a screenshot's text sharp, and does nothing for a photograph.
        let lossless = (format != ImageFormat::Jpeg).then_some(ImageFormat::Png);
        for format in lossless.into_iter().chain([ImageFormat::Jpeg]) {
            let mut encoded = Cursor::new(Vec::new());
            image.write_to(&mut encoded, format)?;
            if encoded.get_ref().len() <= max_bytes {
                return Ok(content(format, encoded.get_ref()));
            }
        }
        side /= 2;
    }
    Err(Unfit::NeverFits)
}

fn decode(bytes: &[u8], format: ImageFormat) -> Result<DynamicImage, Unfit> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(LARGEST_DECODED);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    if decoder.total_bytes() > LARGEST_DECODED {
        return Err(Unfit::TooManyPixels);
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

fn content(format: ImageFormat, bytes: &[u8]) -> Content {
    Content::Image { mime: format.to_mime_type().into(), base64: STANDARD.encode(bytes) }
}
