//! One model's price, as the config and the built-in table write it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// A price is in US dollars for a million tokens, unless its row names another unit.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// This is the price of prompt tokens that were neither read from a cache nor written to one.
    pub input: Amount,
    /// This is the price of generated tokens, reasoning included.
    pub output: Amount,
    /// This is the price of tokens read from a prompt cache. If it is not set, `input` applies.
    pub cache_read: Option<Amount>,
    /// This is the price of tokens written to a prompt cache. If it is not set, `input` applies.
    pub cache_write: Option<Amount>,
    /// This is the price of cache writes with the provider's longer lifetime. If it is not set, `cache_write` applies.
    pub cache_write_1h: Option<Amount>,
    /// This is the price of audio tokens in the prompt. If it is not set, `input` applies.
    pub audio_input: Option<Amount>,
    /// This is the price of the image tokens that an image model is given. If it is not set, `input` applies.
    pub image_input: Option<Amount>,
    /// This is the price of generated audio tokens. If it is not set, `output` applies.
    pub audio_output: Option<Amount>,
    /// This is the price of the tokens of generated images. If it is not set, `output` applies.
    pub image_output: Option<Amount>,
    /// This is the price of one generated image.
    pub image: Option<Amount>,
    /// This is the price of transcribing one minute of a recording.
    pub minute: Option<Amount>,
    /// This is the price of reading a million characters aloud.
    pub characters: Option<Amount>,
    /// This is the price of ranking up to 100 passages once.
    pub query: Option<Amount>,
    /// This is the price of one web search.
    pub search: Option<Amount>,
    /// This is the price of a request that searched the web, however often. It is added to `search` if both are set.
    pub searched_prompt: Option<Amount>,
    /// Each key is a number of tokens. Its price applies to the whole request when the prompt is longer than that.
    #[serde(default, deserialize_with = "by_token_count")]
    pub above: BTreeMap<u64, Price>,
    /// Each key is a service tier, such as `priority`. Its value is a factor on this price, or a price of its own.
    #[serde(default, deserialize_with = "by_lower_case_name")]
    pub tiers: BTreeMap<String, Tier>,
    /// Each key is one of the options `fast`, `us` and `optimized`. Its value is a factor on this price.
    #[serde(default, deserialize_with = "by_lower_case_name")]
    pub options: BTreeMap<String, Amount>,
}

impl Price {
    /// Whether any token costs something.
    pub fn charges_tokens(&self) -> bool {
        let of_media = [self.audio_input, self.audio_output, self.image_input, self.image_output];
        of_media.into_iter().flatten().chain([self.input, self.output]).any(|rate| rate.0 > 0.0)
    }

    /// Whether anything but tokens and searches costs something.
    pub fn charges_units(&self) -> bool {
        [self.image, self.minute, self.characters, self.query].into_iter().flatten().any(|rate| rate.0 > 0.0)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a factor such as 1.75, or { input = 5, output = 25 }")]
pub enum Tier {
    Factor(Amount),
    Own(Box<Price>),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline)]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        let is_sane = (0.0..=1e6).contains(&amount);
        is_sane.then_some(Self(amount)).ok_or("expected a number from 0 to 1000000")
    }
}

fn by_lower_case_name<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, T>, D::Error> {
    let written = BTreeMap::<String, T>::deserialize(deserializer)?;
    Ok(written.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect())
}

fn by_token_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<u64, Price>, D::Error> {
    let parse = |(count, price): (String, Price)| match count.parse() {
        Ok(count) => Ok((count, price)),
        Err(_) => Err(D::Error::custom(format!("`{count}` is not a number of tokens; write it like above.200000"))),
    };
    BTreeMap::deserialize(deserializer)?.into_iter().map(parse).collect()
}
