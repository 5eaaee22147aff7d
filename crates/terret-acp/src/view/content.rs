//! Content blocks, to and from the log's own.

use terret_core::log::Content;
use url::Url;

use crate::acp::{self, ContentBlock, EmbeddedResourceResource as Embedded};
use crate::rpc::Fault;

/// A prompt as the log keeps it. One of nothing but blank text is empty.
pub(crate) fn read_prompt(blocks: Vec<ContentBlock>) -> Result<Vec<Content>, Fault> {
    let blank = |block: &ContentBlock| matches!(block, ContentBlock::Text(block) if block.text.trim().is_empty());
    blocks.into_iter().filter(|block| !blank(block)).map(from_block).collect()
}

fn from_block(block: ContentBlock) -> Result<Content, Fault> {
    let unsupported = || Fault::params("`prompt` may hold text, images, resource links and embedded resources");
    Ok(match block {
        ContentBlock::Text(block) => Content::text(block.text),
        ContentBlock::Image(image) => Content::Image { mime: image.mime_type, base64: image.data },
        ContentBlock::ResourceLink(link) => {
            let name = place(&link.uri).unwrap_or_else(|| format!("{} ({})", link.name, link.uri));
            Content::Resource { name, uri: link.uri, text: None }
        }
        ContentBlock::Resource(embedded) => match embedded.resource {
            Embedded::TextResourceContents(resource) => attached(resource.uri, resource.text),
            Embedded::BlobResourceContents(resource) => match resource.mime_type {
                Some(mime) if mime.starts_with("image/") => Content::Image { mime, base64: resource.blob },
                _ => attached(resource.uri, "[binary content, which cannot be shown here]".into()),
            },
            _ => return Err(unsupported()),
        },
        _ => return Err(unsupported()),
    })
}

fn attached(uri: String, text: String) -> Content {
    Content::Resource { name: place(&uri).unwrap_or_else(|| uri.clone()), uri, text: Some(text) }
}

/// The file that a URI points into, as `path` or `path:first-last`.
fn place(uri: &str) -> Option<String> {
    let url = Url::parse(uri).ok()?;
    let path = match url.scheme() {
        "file" => url.to_file_path().ok()?.display().to_string(),
        "zed" => url.query_pairs().find(|(key, _)| key == "path")?.1.into_owned(),
        _ => return None,
    };
    Some(match url.fragment().and_then(|fragment| fragment.strip_prefix('L')) {
        Some(lines) => format!("{path}:{}", lines.replace('L', "").replace(':', "-")),
        None => path,
    })
}

pub(super) fn to_block(content: &Content) -> ContentBlock {
    match content {
        Content::Text { text } => text.into(),
        Content::Image { mime, base64 } => ContentBlock::Image(acp::ImageContent::new(base64, mime)),
        Content::Resource { uri, name, text: None } => ContentBlock::ResourceLink(acp::ResourceLink::new(name, uri)),
        Content::Resource { uri, text: Some(text), .. } => {
            let resource = Embedded::TextResourceContents(acp::TextResourceContents::new(text, uri));
            ContentBlock::Resource(acp::EmbeddedResource::new(resource))
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn mentions_keep_their_path_and_lines() {
        for (uri, expected) in [
            ("file:///src/my%20notes.txt", Some("/src/my notes.txt")),
            ("file:///a.rs#L14:21", Some("/a.rs:14-21")),
            ("file:///a.rs#L10-L20", Some("/a.rs:10-20")),
            ("file:///a.rs?symbol=main#L7", Some("/a.rs:7")),
            ("zed:///agent/selection?path=%2Fsrc%2F%C3%A9.rs#L1:2", Some("/src/é.rs:1-2")),
            ("zed:///agent/thread/1", None),
            ("https://example.com/#L1", None),
            ("not a uri", None),
        ] {
            assert_eq!(super::place(uri).as_deref(), expected, "{uri}");
        }
    }
}
