//! Puts each image, document and recording in a form that the target takes, or refuses it.

use std::collections::HashMap;
use std::mem::take;

use super::Job;
use super::foreign::UNREADABLE;
use crate::conversation::{Block, Content, Extras, Media, MediaKind, Request, Source};
use crate::json::{Raw, Text};
use crate::media_type;
use crate::protocols::converse;
use crate::rules::{DocumentNames, TextFiles};
use crate::{Error, ErrorKind, encoding};

/// Files that only the key that uploaded them can read.
const GOOGLE_FILES: &str = "https://generativelanguage.googleapis.com/";
const MAX_URLS: usize = 100;
/// One fetched file can be attached many times.
const MAX_FETCHED_BYTES: usize = 64 << 20;

pub(super) fn fit<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let rules = job.rules;
    let [many, side_of_many] = rules.many_images;
    let has_many = many < u32::MAX && request.blocks().map(count_images).sum::<usize>() > many as usize;
    let max_side = if has_many { Some(side_of_many) } else { rules.max_image_side };
    let mut pass = Pass { job, max_side, unfetched: Vec::new(), fetched_bytes: 0, names: HashMap::new() };
    for (at, turn) in request.turns.iter_mut().enumerate() {
        pass.fit_blocks(&mut turn.blocks, pass.job.newest_turns.contains(&at))?;
    }
    if pass.unfetched.is_empty() {
        return Ok(());
    }
    let reason = format!("{} cannot fetch media from a URL; send it inline, as base64", pass.job.target);
    Err(Error::invalid(reason).needing(pass.unfetched))
}

fn count_images(block: &Block<'_>) -> usize {
    match &block.content {
        Content::Media(media) => usize::from(media.kind == MediaKind::Image),
        Content::Result(result) => result.content.iter().map(count_images).sum(),
        _ => 0,
    }
}

struct Pass<'j, 'a> {
    job: &'j mut Job<'a>,
    max_side: Option<u32>,
    unfetched: Vec<String>,
    fetched_bytes: usize,
    /// How often each document name has been used.
    names: HashMap<String, u32>,
}

impl<'a> Pass<'_, 'a> {
    fn fit_blocks(&mut self, blocks: &mut Vec<Block<'a>>, is_newest: bool) -> Result<(), Error> {
        let mut has_media = false;
        for block in blocks.iter_mut() {
            match &mut block.content {
                Content::Result(result) => self.fit_blocks(&mut result.content, false)?,
                Content::Citable(document) if document.source.is_none() => {
                    if self.job.rules.document_names == DocumentNames::Unique {
                        document.title = Some(self.unique_name(document.title.as_ref()));
                    }
                }
                content => has_media |= matches!(content, Content::Media(_)),
            }
        }
        for mut block in if has_media { take(blocks) } else { Vec::new() } {
            if let Content::Media(media) = &mut block.content {
                let text = self.fit_media(media, is_newest)?;
                if media.is_cited {
                    self.ask_for_citations(&mut block.extras, text.is_none());
                }
                if let Some(text) = text {
                    block.content = Content::Text(text);
                } else if !self.keeps_name(media.kind)
                    && let Some(name) = media.name.take()
                {
                    blocks.push(Block::text(Text::concat(&["[Attachment: ", name.as_str(), "]"])));
                }
            }
            blocks.push(block);
        }
        Ok(())
    }

    /// A request that stays in its protocol still has the client's own words for it.
    fn ask_for_citations(&mut self, extras: &mut Extras<'a>, is_document: bool) {
        if !is_document || (!self.job.rules.citations && extras.get("citations").is_none()) {
            extras.take("citations");
            self.job.degradations.dropped("citations");
        } else if extras.get("citations").is_none() {
            extras.set("", "citations", Raw::Made(r#"{"enabled":true}"#.into()));
        }
    }

    fn keeps_name(&self, kind: MediaKind) -> bool {
        kind == MediaKind::Document && self.job.rules.document_names != DocumentNames::None
    }

    /// Returns text, if that must take the media's place.
    fn fit_media(&mut self, media: &mut Media<'a>, is_newest: bool) -> Result<Option<Text<'a>>, Error> {
        let why = match self.convert(media, is_newest) {
            _ if self.fetched_bytes > MAX_FETCHED_BYTES => {
                return Err(Error::new(ErrorKind::TooLarge, "the fetched media come to more than the limit of 64 MB"));
            }
            _ if self.unfetched.len() > MAX_URLS => "the request has more than 100 URLs to fetch".into(),
            Ok(text) => return Ok(text),
            Err(why) if is_newest => why,
            // Nothing in the history may end a conversation for good.
            Err(_) => {
                self.job.degradations.dropped(media.kind.name());
                return Ok(Some(Text::concat(&[UNREADABLE, media.kind.name(), "]"])));
            }
        };
        Err(media.origin.error(format!("this {} cannot be sent to {}: {why}", media.kind.name(), self.job.target)))
    }

    /// The error says why the target cannot take it.
    fn convert(&mut self, media: &mut Media<'a>, is_newest: bool) -> Result<Option<Text<'a>>, String> {
        let rules = self.job.rules;
        // Of a new one, the user hears from the provider.
        if !is_newest && self.is_too_large(media) {
            return Err("it is too large".into());
        }
        let is_left_alone = !self.job.reshapes() && !rules.url_inputs.is_empty();
        // Of a model that is not text-only, its provider knows best what else it reads, and will say.
        let is_worth_asking = is_newest && rules.inputs.contains(&MediaKind::Image);
        if is_left_alone && (rules.inputs.contains(&media.kind) || is_worth_asking) {
            return Ok(None);
        }
        if media.kind == MediaKind::Image && !rules.inputs.contains(&media.kind) {
            return Err("it reads no images".into());
        }
        if !self.inline_if_needed(media)? {
            return Ok(None);
        }
        let declared = media.mime.clone();
        identify(media);

        let is_readable = rules.inputs.contains(&media.kind);
        let is_carried = rules.media_types.matches(media.mime.as_str());
        if media_type::is_text(media.mime.as_str()) && !matches!(media.source, Source::Url(_)) {
            // A text is cited only if it comes as text.
            let text_files = if media.is_cited && rules.citations { TextFiles::Text } else { rules.text_files };
            if !(text_files == TextFiles::File && is_readable && is_carried) {
                let text = plain_text(media, &declared.decode());
                let text = text.ok_or("its text is not UTF-8, nor in a charset that its media type names")?;
                if text_files != TextFiles::Text || !is_readable || text.is_blank() {
                    let name = media.name.as_ref().map_or("", Text::as_str);
                    return Ok(Some(Text::concat(&["[Attachment: ", name, r"]\n", text.as_str()])));
                }
                media.source = Source::Plain(text);
                if !is_carried && rules.text_files == TextFiles::File {
                    media.mime = Text::escaped("text/plain");
                }
                self.label(media);
                return Ok(None);
            }
            if let Source::Plain(text) = &media.source {
                media.source = Source::Base64(Text::escaped(encoding::encode(text.decode().as_bytes())));
            }
        }
        if !is_readable || !(is_carried || self.job.same_protocol) {
            let what = if media.mime.is_empty() { "this type" } else { media.mime.as_str() };
            return Err(format!("it does not take {what:.128}"));
        }
        self.label(media);
        Ok(None)
    }

    fn is_too_large(&self, media: &Media<'_>) -> bool {
        let (MediaKind::Image, Source::Base64(data)) = (media.kind, &media.source) else { return false };
        self.job.rules.max_image_bytes.is_some_and(|most| data.as_str().len() > most as usize)
            || self.max_side.is_some_and(|most| media_type::longest_side(data) > Some(most as usize))
    }

    /// False while the media still has to be fetched.
    fn inline_if_needed(&mut self, media: &mut Media<'a>) -> Result<bool, &'static str> {
        let Source::Url(url) = &media.source else { return Ok(true) };
        let (url, rules) = (url.decode(), self.job.rules);
        let starts = |prefix: &str| url.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        if rules.storage_urls.iter().any(|prefix| starts(prefix)) {
            return Ok(true);
        }
        if !(starts("http://") || starts("https://")) || starts(GOOGLE_FILES) {
            return Err("it cannot reach that address; send base64 data or a public URL");
        }
        if rules.url_inputs.contains(&media.kind) {
            return Ok(true);
        }
        let Some(fetched) = self.job.context.fetched.iter().find(|fetched| fetched.url == url) else {
            if !self.unfetched.iter().any(|known| *known == url) {
                self.unfetched.push(url.into_owned());
            }
            return Ok(false);
        };
        self.fetched_bytes += fetched.bytes.len();
        let by_name = media_type::of_name(&url).unwrap_or_default();
        let declared = fetched.content_type.as_deref().filter(|mime| !mime.ends_with("octet-stream"));
        media.mime = Text::plain(declared.unwrap_or(by_name));
        media.source = Source::Base64(Text::escaped(encoding::encode(&fetched.bytes)));
        Ok(true)
    }

    fn label(&mut self, media: &mut Media<'a>) {
        let rules = self.job.rules;
        if media.detail.take_if(|_| !rules.image_detail).is_some_and(|detail| detail.as_str() != "auto") {
            self.job.degradations.dropped("detail");
        }
        match rules.document_names {
            _ if media.kind != MediaKind::Document => {}
            DocumentNames::Required if !matches!(media.source, Source::Url(_)) => {
                let ending = converse::media_format(media.mime.as_str()).unwrap_or("bin");
                media.name.get_or_insert_with(|| Text::concat(&["document.", ending]));
            }
            DocumentNames::Unique => media.name = Some(self.unique_name(media.name.as_ref())),
            _ => {}
        }
    }

    /// Of letters, digits, single spaces, hyphens and brackets, and each name once.
    fn unique_name(&mut self, name: Option<&Text<'_>>) -> Text<'static> {
        let name = name.map(Text::decode).unwrap_or_default();
        if name.contains(|c: char| c.is_alphanumeric() && !c.is_ascii()) {
            self.job.degradations.note("filename", "converted");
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
            let bytes = data.decode_base64()?;
            let (text, _, is_malformed) = media_type::charset(declared, &bytes).decode(&bytes);
            (!is_malformed).then(|| Text::plain(&text))
        }
        Source::Plain(text) | Source::Url(text) => Some(text.clone()),
    }
}
