//! What a task may use, from its request alone.

use crate::conversation::{Ceiling, Unit, Units};
use crate::json::{Json, Kind};
use crate::{Error, Target, Task, Upload};

/// OpenAI's limit on `n` (the openai SDK).
const MAX_IMAGES: u64 = 10;
/// A square image of high quality, from OpenAI's guide to image generation. No size takes four times as many.
const TOKENS_AN_IMAGE: u64 = 4160;
/// MP3's usual 128 kbit/s.
const USUAL_BYTES_A_SECOND: u64 = 16_000;
/// Opus's lowest rate, 6 kbit/s (RFC 6716).
const FEWEST_BYTES_A_SECOND: u64 = 750;
/// OpenAI's prices for a minute of a recording and for its tokens give 1,000 tokens a minute.
const TOKENS_A_SECOND_HEARD: u64 = 17;
/// Its prices for speech give 1,250 tokens a minute, in which a slow voice reads half as many characters.
const TOKENS_A_CHARACTER_SPOKEN: f64 = 2.0;

/// What a task may use, for limits and for a reply whose own count never comes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Forecast {
    /// The most that it can use.
    pub ceiling: Ceiling,
    /// Its likely prompt tokens.
    pub input: u64,
    /// Its likely generated tokens. Zero for a completion, whose text is counted as it comes.
    pub output: u64,
    /// It asks for events as they are generated.
    pub streams: bool,
    /// The service tier that goes upstream, in lower case.
    pub service_tier: Option<String>,
    /// Options that go upstream and cost extra.
    pub surcharges: Vec<String>,
}

impl Forecast {
    pub(super) fn of(task: Task, body: Json<'_>, upload: Option<&Upload>, target: &Target) -> Result<Self, Error> {
        let parts = || upload.into_iter().flat_map(|upload| &upload.parts);
        match task {
            Task::Complete => Self::of_completion(body, target),
            Task::GenerateImage | Task::EditImage | Task::VaryImage => {
                let sources =
                    parts().filter(|part| part.file_name.is_some()).count() + body.get("images").items().count();
                let prompt = parts().find(|part| part.name == "prompt");
                Self::of_images(body, prompt.map_or(size(body.get("prompt")), |it| it.content.len() as u64), sources)
            }
            Task::Speak => Self::of_speech(body),
            Task::Transcribe | Task::TranslateAudio => {
                let recording = parts().filter(|part| part.name == "file").map(|part| part.content.len() as u64).sum();
                let is_fetched = upload.is_none() || parts().any(|part| part.name.to_ascii_lowercase().contains("url"));
                Ok(Self::of_recording(task, body, recording, is_fetched))
            }
            Task::Moderate => {
                let input = body.require("input")?;
                // An image's base64 is no guide to its tokens.
                let images: u64 = input.items().map(|part| size(part.get("image_url"))).sum();
                Ok(Self::of_tokens((size(input) - images).div_ceil(4), 0))
            }
            Task::Rerank => Self::of_ranking(body),
        }
    }

    /// An estimate is at four bytes a token, and no token is shorter than one byte.
    fn of_tokens(input: u64, output: u64) -> Self {
        let ceiling = Ceiling { prompt: 4 * input, output: 4 * output, ..Ceiling::default() };
        Self { ceiling, input, output, ..Self::default() }
    }

    fn in_units(mut self, units: Units) -> Self {
        self.ceiling.units = Some(units);
        self
    }

    fn of_completion(body: Json<'_>, target: &Target) -> Result<Self, Error> {
        let model = target.model();
        // To llama.cpp, -1 means no cap.
        let cap = body.get("max_tokens").as_count().unwrap_or(model.context_window.into());
        let candidates = choices(body)?.max(capped(body, "best_of")? * prompts(body));
        let mut forecast = Self::of_tokens(tokens(body.get("prompt")) + tokens(body.get("suffix")), 0);
        forecast.ceiling = Ceiling { output: cap, ..forecast.ceiling }.for_candidates(candidates);
        Ok(forecast)
    }

    fn of_images(body: Json<'_>, prompt_size: u64, sources: usize) -> Result<Self, Error> {
        let images = image_count(body)?;
        let input = images * (prompt_size.div_ceil(4) + sources as u64 * TOKENS_AN_IMAGE);
        let output = images * capped(body, "frame_count")? * TOKENS_AN_IMAGE;
        Ok(Self::of_tokens(input, output).in_units(Units::exactly(Unit::Image, images)))
    }

    fn of_speech(body: Json<'_>) -> Result<Self, Error> {
        let text = body.require("input")?;
        let characters = text.text()?.decode().chars().count() as u64;
        let speed = body.optional("speed", Json::number)?.unwrap_or(1.0).clamp(0.25, 1.0);
        let output = (characters as f64 * TOKENS_A_CHARACTER_SPOKEN / speed) as u64;
        let input = tokens(text) + tokens(body.get("instructions"));
        Ok(Self::of_tokens(input, output).in_units(Units::exactly(Unit::Character, characters)))
    }

    fn of_recording(task: Task, body: Json<'_>, size: u64, is_fetched: bool) -> Self {
        let (likely, most) = (size.div_ceil(USUAL_BYTES_A_SECOND), size.div_ceil(FEWEST_BYTES_A_SECOND));
        let has_count = match task {
            Task::TranslateAudio => body.get("response_format").word() == "verbose_json",
            _ => !asks_for_plain_text(body),
        };
        // A recording that the provider fetches itself may be of any length.
        let units = Units { unit: Unit::Second, likely, most, are_hidden: !has_count || is_fetched };
        let (input, most_tokens) = (likely * TOKENS_A_SECOND_HEARD, most * TOKENS_A_SECOND_HEARD);
        let ceiling =
            Ceiling { prompt: most_tokens, output: most_tokens / 4, units: Some(units), ..Ceiling::default() };
        Self { ceiling, input, output: input / 4, ..Self::default() }
    }

    fn of_ranking(body: Json<'_>) -> Result<Self, Error> {
        // The model reads the query again beside each document.
        let repeated = tokens(body.require("query")?) * body.get("documents").items().skip(1).count() as u64;
        Ok(Self::of_tokens((tokens(body) + repeated).min(u32::MAX.into()), 0).in_units(Units::of_ranking(body)))
    }
}

pub(super) fn image_count(body: Json<'_>) -> Result<u64, Error> {
    match body.optional("n", Json::count)?.unwrap_or(1) {
        count @ 1..=MAX_IMAGES => Ok(count),
        _ => Err(body.get("n").expected("1 to 10")),
    }
}

/// How many choices a completion's reply has.
pub(super) fn choices(body: Json<'_>) -> Result<u64, Error> {
    Ok(capped(body, "n")? * prompts(body))
}

/// Whether a transcript is wanted in a form that is not JSON.
pub(super) fn asks_for_plain_text(body: Json<'_>) -> bool {
    let format = body.get("response_format").word();
    !format.is_empty() && !format.ends_with("json")
}

/// A list of numbers is one prompt, in token ids.
fn prompts(body: Json<'_>) -> u64 {
    body.get("prompt").items().filter(|prompt| prompt.kind() != Kind::Number).count().max(1) as u64
}

/// A multiplier, kept low enough that no product of them overflows.
fn capped(body: Json<'_>, key: &str) -> Result<u64, Error> {
    Ok(body.optional(key, Json::count)?.unwrap_or(1).clamp(1, u16::MAX.into()))
}

fn size(value: Json<'_>) -> u64 {
    value.span().len() as u64
}

fn tokens(value: Json<'_>) -> u64 {
    size(value).div_ceil(4)
}
