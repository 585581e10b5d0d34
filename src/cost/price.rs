//! One model's price, as the config and the built-in table write it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tolmach_filters::Usage;

/// US dollars for a million tokens.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Prompt tokens that no cache served or kept.
    input: Amount,
    /// Generated tokens, reasoning included.
    output: Amount,
    /// Default: `input`.
    cache_read: Option<Amount>,
    /// Default: `input`.
    cache_write: Option<Amount>,
    /// Writes with the provider's longer lifetime. Default: `cache_write`.
    cache_write_1h: Option<Amount>,
    /// The price of the whole request when its prompt has more than so many tokens.
    #[serde(default)]
    above: BTreeMap<u64, Price>,
    /// Service tiers such as `priority`: a factor, or a price of their own.
    #[serde(default, deserialize_with = "by_lower_case_name")]
    tiers: BTreeMap<String, Tier>,
    /// Factors for the options `fast`, `us` and `optimized`.
    #[serde(default, deserialize_with = "by_lower_case_name")]
    options: BTreeMap<String, Amount>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a factor such as 1.75, or { input = 5, output = 25 }")]
enum Tier {
    Factor(Amount),
    Own(#[serde(deserialize_with = "from_table")] Price),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline)]
struct Amount(f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        let is_sane = (0.0..=1e6).contains(&amount);
        is_sane.then_some(Self(amount)).ok_or("expected a number from 0 to 1000000")
    }
}

impl Price {
    /// In US dollars, as are the other amounts.
    pub(super) fn standard(&self, usage: &Usage) -> f64 {
        let price = self.above.range(..usage.prompt()).next_back().map_or(self, |(_, long)| long);
        let cache_write = price.cache_write.unwrap_or(price.input);
        let parts = [
            (usage.input, price.input),
            (usage.cache_read, price.cache_read.unwrap_or(price.input)),
            (usage.cache_write_5m, cache_write),
            (usage.cache_write_1h, price.cache_write_1h.unwrap_or(cache_write)),
            (usage.output, price.output),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate.0).sum::<f64>() / 1e6
    }

    pub(super) fn has_tier(&self, tier: &str) -> bool {
        self.tiers.contains_key(tier)
    }

    pub(super) fn in_tier(&self, tier: &str, usage: &Usage) -> Option<f64> {
        Some(match self.tiers.get(tier)? {
            Tier::Factor(factor) => self.standard(usage) * factor.0,
            Tier::Own(price) => price.standard(usage),
        })
    }

    pub(super) fn in_dearest_tier(&self, usage: &Usage) -> f64 {
        let amounts = self.tiers.keys().filter_map(|tier| self.in_tier(tier, usage));
        amounts.fold(self.standard(usage), f64::max)
    }

    pub(super) fn option(&self, option: &str) -> Option<f64> {
        self.options.get(option).map(|factor| factor.0)
    }

    pub(super) fn dearest_option(&self) -> f64 {
        self.options.values().map(|factor| factor.0).fold(1.0, f64::max)
    }
}

fn by_lower_case_name<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, T>, D::Error> {
    let written = BTreeMap::<String, T>::deserialize(deserializer)?;
    Ok(written.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect())
}

/// Inside an untagged enum, serde cannot read the keys of `above` as numbers; JSON's reader can.
fn from_table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Price, D::Error> {
    Price::deserialize(serde_json::Value::deserialize(deserializer)?).map_err(D::Error::custom)
}
