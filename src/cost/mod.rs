//! What requests cost: the operator's prices, then the built-in table, then an estimate.

mod price;
mod table;
#[cfg(test)]
mod tests;

use tolmach_filters::{ModelMap, Usage};

pub use self::price::Price;
use crate::routing::Destination;

/// Money is counted in billionths of a US dollar, so that sums are exact.
pub type NanoUsd = u64;

/// Far above any real request, and low enough that no provider's count can overflow a sum.
const DEAREST_REQUEST: NanoUsd = 1_000_000 * 1_000_000_000;
/// Names under which providers take or report their ordinary tier.
const STANDARD_TIERS: [&str; 6] = ["auto", "default", "standard", "standard_only", "unspecified", "on_demand"];
/// OpenAI counts all cache writes together, so only the request tells which lifetime they have.
const LONG_CACHE: &str = "12h";

pub fn usd(amount: NanoUsd) -> f64 {
    amount as f64 / 1e9
}

pub fn from_usd(usd: f64) -> NanoUsd {
    (usd * 1e9).round() as NanoUsd
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    pub amount: NanoUsd,
    pub basis: Basis,
}

impl Cost {
    pub const UNPRICED: Self = Self { amount: 0, basis: Basis::Unpriced };

    pub fn usd(self) -> f64 {
        usd(self.amount)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The provider's counts at a known price.
    Listed,
    /// The counts or the price are a guess.
    Estimated,
    Unpriced,
}

impl Basis {
    pub fn name(self) -> &'static str {
        match self {
            Self::Listed => "listed",
            Self::Estimated => "estimated",
            Self::Unpriced => "unpriced",
        }
    }
}

/// What changes a request's price, beside its model and its tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms<'a> {
    pub tier: Option<&'a str>,
    pub options: &'a [String],
}

/// The operator's prices, by target.
#[derive(Default)]
pub struct Prices(ModelMap<Price>);

impl Prices {
    pub fn insert(&mut self, pattern: &str, price: Price) {
        self.0.insert(pattern, price);
    }

    /// Looked up once for each destination, which lasts no longer than its config.
    pub fn of<'d>(&self, destination: &'d Destination) -> Option<&'d Tariff> {
        let find = || match destination.names().find_map(|name| self.0.get(name)) {
            Some(price) => Some(Tariff::new(price.clone(), false)),
            None => table::tariff(destination),
        };
        destination.tariff.get_or_init(find).as_ref()
    }
}

/// The price of one destination.
#[derive(Debug)]
pub struct Tariff {
    price: Price,
    /// It is that of a similar model.
    is_guess: bool,
    /// What a regional endpoint adds, as a factor.
    uplift: f64,
}

impl Tariff {
    fn new(price: Price, is_guess: bool) -> Self {
        Self { price, is_guess, uplift: 1.0 }
    }

    /// A tier or option with no price is charged as the dearest that has one.
    pub fn cost(&self, mut usage: Usage, terms: Terms) -> Cost {
        let price = &self.price;
        let mut is_guess = self.is_guess;
        let mut guess = |amount| {
            is_guess = true;
            amount
        };
        if terms.options.iter().any(|option| option == LONG_CACHE) {
            usage.cache_write_1h += std::mem::take(&mut usage.cache_write_5m);
        }
        let mut amount = match special_tier(terms) {
            None => price.standard(&usage),
            Some(tier) => match price.in_tier(tier, &usage) {
                Some(amount) => amount,
                None if is_cheaper(tier) => guess(price.standard(&usage)),
                None => guess(price.in_dearest_tier(&usage)),
            },
        };
        for option in surcharges(terms) {
            amount *= price.option(option).unwrap_or_else(|| guess(price.dearest_option()));
        }
        let basis = if is_guess { Basis::Estimated } else { Basis::Listed };
        Cost { amount: from_usd(amount * self.uplift).min(DEAREST_REQUEST), basis }
    }

    /// The table and the name of a term that may cost more than we know.
    pub fn unpriced<'t>(&self, terms: Terms<'t>) -> Option<(&'static str, &'t str)> {
        let tier = special_tier(terms).filter(|tier| !self.price.has_tier(tier) && !is_cheaper(tier));
        let option = || surcharges(terms).find(|option| self.price.option(option).is_none());
        tier.map(|tier| ("tiers", tier)).or_else(|| Some(("options", option()?)))
    }
}

fn special_tier<'t>(terms: Terms<'t>) -> Option<&'t str> {
    terms.tier.filter(|tier| !STANDARD_TIERS.contains(tier))
}

fn is_cheaper(tier: &str) -> bool {
    tier == "flex"
}

fn surcharges<'t>(terms: Terms<'t>) -> impl Iterator<Item = &'t str> {
    terms.options.iter().map(String::as_str).filter(|option| *option != LONG_CACHE)
}
