//! Puts each image, document and recording in a form that the target takes, or refuses it.

use std::collections::HashMap;
use std::mem::take;

use super::Job;
use crate::conversation::{Block, Content, Media, MediaKind, Request, Role, Source};
use crate::json::Text;
use crate::media_type;
use crate::protocols::converse;
use crate::{Api, Error, ErrorKind, Host, encoding};

const MAX_URLS: usize = 100;
/// One fetched file can be attached many times.
const MAX_FETCHED_BYTES: usize = 64 << 20;

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    if !job.reshapes() && job.target.host() != Host::Mantle {
        return Ok(());
    }
    let mut pass = Pass { job, unfetched: Vec::new(), fetched_bytes: 0, names: HashMap::new() };
    request.turns.iter_mut().try_for_each(|turn| pass.fit_blocks(&mut turn.blocks, turn.role != Role::Assistant))?;
    if pass.unfetched.is_empty() {
        return Ok(());
    }
    let reason = format!("{} cannot fetch media from a URL; send it inline, as base64", pass.job.target);
    Err(Error::invalid(reason).needing(pass.unfetched))
}

struct Pass<'j, 'a> {
    job: &'j mut Job<'a>,
    unfetched: Vec<String>,
    fetched_bytes: usize,
    /// How often each document name has been used.
    names: HashMap<String, u32>,
}

impl<'a> Pass<'_, 'a> {
    fn fit_blocks(&mut self, blocks: &mut Vec<Block<'a>>, is_from_user: bool) -> Result<(), Error> {
        let mut has_media = false;
        for block in blocks.iter_mut() {
            match &mut block.content {
                Content::Result(result) => self.fit_blocks(&mut result.content, false)?,
                content => has_media |= matches!(content, Content::Media(_)),
            }
        }
        for mut block in if has_media { take(blocks) } else { Vec::new() } {
            if let Content::Media(media) = &mut block.content {
                if let Some(text) = self.fit_media(media, is_from_user)? {
                    block.content = Content::Text(text);
                } else if let Some(name) =
                    media.name.take_if(|_| self.job.api == Api::Gemini || media.kind != MediaKind::Document)
                {
                    blocks.push(Block::text(Text::concat(&["[Attachment: ", name.as_str(), "]"])));
                }
            }
            blocks.push(block);
        }
        Ok(())
    }

    /// Returns text, if that must take the media's place.
    fn fit_media(&mut self, media: &mut Media<'a>, is_from_user: bool) -> Result<Option<Text<'a>>, Error> {
        let (api, target) = (self.job.api, self.job.target);
        let refuse = |media: &Media<'_>, why: &str| {
            media.origin.error(format!("this {} cannot be sent to {target}: {why}", media.kind.name()))
        };
        if !self.inline_if_needed(media).map_err(|why| refuse(media, why))? {
            return Ok(None);
        }
        if self.fetched_bytes > MAX_FETCHED_BYTES {
            return Err(Error::new(ErrorKind::TooLarge, "the fetched media come to more than the limit of 64 MB"));
        }
        let declared = media.mime.clone();
        identify(media);

        let is_readable = self.job.model.inputs.contains(&media.kind);
        if media_type::is_text(media.mime.as_str()) && !matches!(media.source, Source::Url(_)) {
            let as_document =
                api == Api::Converse && is_readable && converse::media_format(media.mime.as_str()).is_some();
            if !as_document {
                let text = plain_text(media, &declared.decode()).ok_or_else(|| {
                    refuse(media, "its text is not UTF-8, nor in a charset that its media type names")
                })?;
                if !api.is_messages() || text.is_blank() {
                    let name = media.name.as_ref().map_or("", Text::as_str);
                    return Ok(Some(Text::concat(&["[Attachment: ", name, r"]\n", text.as_str()])));
                }
                media.source = Source::Plain(text);
                return Ok(None);
            }
            if let Source::Plain(text) = &media.source {
                media.source = Source::Base64(Text::escaped(encoding::encode(text.decode().as_bytes())));
            }
        }
        let is_taken = self.job.native || (is_readable && takes_type(media, api));
        if !is_taken {
            // A tool's screenshot, or another model's drawing, must not end a session for good.
            if !is_from_user {
                self.job.notes.dropped(media.kind.name());
                return Ok(Some(Text::concat(&[
                    "[An attachment that this model cannot read: ",
                    media.kind.name(),
                    "]",
                ])));
            }
            return Err(refuse(
                media,
                &format!(
                    "it does not take {:.128}",
                    Some(media.mime.as_str()).filter(|m| !m.is_empty()).unwrap_or("this type")
                ),
            ));
        }
        self.label(media);
        Ok(None)
    }

    /// False while the media still has to be fetched.
    fn inline_if_needed(&mut self, media: &mut Media<'a>) -> Result<bool, &'static str> {
        let Source::Url(url) = &media.source else { return Ok(true) };
        let (url, api, host) = (url.decode(), self.job.api, self.job.target.host());
        let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).unwrap_or_default();
        let is_google_file = scheme == "gs" || url.starts_with("https://generativelanguage.googleapis.com/");
        let can_fetch = match (api, scheme.as_str()) {
            (Api::Gemini, _) if is_google_file => true,
            (Api::Converse, "s3") => true,
            (Api::Responses, "s3") => host == Host::Mantle,
            (_, "http" | "https") if !is_google_file => match host {
                Host::Bedrock | Host::Mantle => false,
                Host::Vertex => api == Api::Gemini,
                _ => api != Api::Chat || media.kind == MediaKind::Image,
            },
            _ => return Err("it cannot reach that address; send base64 data or a public URL"),
        };
        if can_fetch {
            return Ok(true);
        }
        let Some(fetched) = self.job.context.fetched.iter().find(|fetched| fetched.url == url) else {
            if !self.unfetched.iter().any(|known| *known == url) {
                self.unfetched.push(url.into_owned());
            }
            return if self.unfetched.len() > MAX_URLS {
                Err("the request has more than 100 URLs to fetch")
            } else {
                Ok(false)
            };
        };
        self.fetched_bytes += fetched.bytes.len();
        let by_name = media_type::of_name(&url).unwrap_or_default();
        let declared = fetched.content_type.as_deref().filter(|mime| !mime.ends_with("octet-stream"));
        media.mime = Text::plain(declared.unwrap_or(by_name));
        media.source = Source::Base64(Text::escaped(encoding::encode(&fetched.bytes)));
        Ok(true)
    }

    fn label(&mut self, media: &mut Media<'a>) {
        let api = self.job.api;
        if !api.is_openai() && media.detail.take().is_some_and(|detail| detail.as_str() != "auto") {
            self.job.notes.dropped("detail");
        }
        match (api, media.kind) {
            (Api::Responses, MediaKind::Image) if !self.job.native => {
                _ = media.detail.get_or_insert(Text::escaped("auto"))
            }
            (Api::Chat | Api::Responses, MediaKind::Document) if !matches!(media.source, Source::Url(_)) => {
                media.name.get_or_insert_with(|| {
                    Text::concat(&["document.", converse::media_format(media.mime.as_str()).unwrap_or("bin")])
                });
            }
            (Api::Converse, MediaKind::Document) => media.name = Some(self.unique_name(media.name.as_ref())),
            _ => {}
        }
    }

    /// Converse takes letters, digits, single spaces, hyphens and brackets, and each name once.
    fn unique_name(&mut self, name: Option<&Text<'_>>) -> Text<'static> {
        let name = name.map(Text::decode).unwrap_or_default();
        if name.contains(|c: char| c.is_alphanumeric() && !c.is_ascii()) {
            self.job.notes.note("filename", "converted");
        }
        let words =
            name.split(|c: char| !c.is_ascii_alphanumeric() && !"-()[]".contains(c)).filter(|word| !word.is_empty());
        let base = format!("{:.180}", words.collect::<Vec<_>>().join(" "));
        let mut name = if base.is_empty() { "document".to_owned() } else { base.trim_end().to_owned() };
        loop {
            let uses = self.names.entry(name.clone()).or_default();
            *uses += 1;
            if *uses == 1 {
                return Text::escaped(name);
            }
            name = format!("{name} ({uses})");
        }
    }
}

/// Settles the media's type: by its first bytes, since clients mislabel, then by what it is called.
fn identify(media: &mut Media<'_>) {
    let sniffed = if let Source::Base64(data) = &media.source { media_type::of_base64(data) } else { None };
    let called = match &media.source {
        Source::Url(url) => Some(url),
        _ => media.name.as_ref(),
    };
    let declared = media_type::normalised(&media.mime.decode());
    let named = called.and_then(|name| media_type::of_name(&name.decode()));
    let likely = match (&media.source, media.kind) {
        (Source::Plain(_), _) => "text/plain",
        (Source::Url(_), MediaKind::Image) => "image/jpeg",
        (Source::Url(url), _) if media_type::is_video_page(&url.decode()) => "video/mp4",
        (Source::Url(_), MediaKind::Document) => "application/pdf",
        _ => "",
    };
    let mime = sniffed.or(declared.as_deref()).or(named).unwrap_or(likely);
    if !mime.is_empty() {
        media.kind = MediaKind::of(mime);
    }
    media.mime = Text::plain(mime);
}

fn plain_text<'a>(media: &Media<'a>, declared: &str) -> Option<Text<'a>> {
    match &media.source {
        Source::Base64(data) => {
            let bytes = encoding::decode(data.as_str())?;
            let (text, _, is_malformed) = media_type::charset(declared, &bytes).decode(&bytes);
            (!is_malformed).then(|| Text::plain(&text))
        }
        Source::Plain(text) | Source::Url(text) => Some(text.clone()),
    }
}

fn takes_type(media: &Media<'_>, api: Api) -> bool {
    let mime = media.mime.as_str();
    let is_common = matches!(mime, "image/png" | "image/jpeg" | "image/gif" | "image/webp" | "application/pdf");
    match api {
        Api::Gemini => !mime.is_empty(),
        Api::Converse => converse::media_format(mime).is_some(),
        Api::Invoke | Api::Messages => is_common,
        Api::Chat => is_common || matches!(mime, "audio/wav" | "audio/mpeg" | "audio/mp3"),
        Api::Responses => is_common || (media.kind == MediaKind::Document && !mime.is_empty()),
    }
}
