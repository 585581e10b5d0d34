//! A rough count of a prompt's tokens.

use super::{Arguments, Block, Content, MediaKind, Request, Source, Tool};
use crate::json::Text;

/// Four bytes a token, and a usual figure for media. It reads lengths only, never text.
pub(crate) fn estimate_tokens(request: &Request<'_>) -> u64 {
    const PER_ENTRY: usize = 16;
    let length = |text: &Text<'_>| text.as_str().len();
    let tools = request.tools.iter().map(|tool| match tool {
        Tool::Native { source, .. } => source.raw().len(),
        Tool::Search(tool) => tool.source.raw().len(),
        Tool::Function(function) => {
            let schema = function.schema.as_ref().map_or(0, |schema| schema.json.as_str().len());
            length(&function.name) + function.description.as_ref().map_or(0, length) + schema
        }
    });
    let format = request.format.iter().filter_map(|format| Some(format.schema.as_ref()?.json.as_str().len()));
    let bytes: usize =
        tools.chain(format).chain(request.blocks().map(block_bytes)).map(|bytes| bytes + PER_ENTRY).sum();
    bytes.div_ceil(4).max(1) as u64
}

fn block_bytes(block: &Block<'_>) -> usize {
    const IMAGE_TOKENS: usize = 1200;
    match &block.content {
        Content::Text(text) => text.as_str().len(),
        Content::Media(media) => match &media.source {
            Source::Plain(text) => text.as_str().len(),
            Source::Base64(data) if media.kind != MediaKind::Image => (data.as_str().len() / 10).max(IMAGE_TOKENS * 4),
            _ => IMAGE_TOKENS * 4,
        },
        Content::Call(call) => match &call.arguments {
            Arguments::Object(json) => json.as_str().len(),
            Arguments::Text(text) => text.as_str().len(),
        },
        Content::Result(result) => result.content.iter().map(block_bytes).sum(),
        Content::Reasoning(reasoning) => reasoning.text.as_str().len(),
        Content::Citable(citable) => citable.passages.iter().map(|text| text.as_str().len()).sum(),
        Content::Search(search) => search.size(),
        Content::Native(native) => native.source.raw().len(),
    }
}
