//! Amazon Bedrock's mantle endpoint, which speaks OpenAI's and Anthropic's protocols.

use tolmach_filters::{Error, Host, ModelTable, Protocol, Target};

use super::aws::{self, Account, NO_REGION};
use super::{Parts, Purchase, Service, Setup};
use crate::accounting::prices::Tariff;
use crate::config::Problem;
use crate::config::file::Kind;

const NO_FIPS: (&str, &str) =
    ("kind", "AWS_USE_FIPS_ENDPOINT is set, and mantle has no FIPS endpoint; use a bedrock provider");

struct Mantle {
    region: Option<String>,
    uses_fips: bool,
    has_own_address: bool,
}

pub fn build(setup: &mut Setup) -> Result<Parts, Problem> {
    let repeated = ["/openai/v1", "/anthropic/v1", "/anthropic", "/v1"];
    let Account { base_url, region, uses_fips, credential } =
        aws::account(setup, "bedrock-mantle", "AWS_ENDPOINT_URL_BEDROCK_MANTLE", &repeated)?;
    let service = Box::new(Mantle { region, uses_fips, has_own_address: base_url.is_some() });
    Ok(Parts { service, base_url, credential })
}

impl Service for Mantle {
    fn kind(&self) -> Option<Kind> {
        Some(Kind::Mantle)
    }

    fn usual_url(&self, region: Option<&str>) -> Option<String> {
        Some(format!("https://bedrock-mantle.{}.api.aws", region?))
    }

    fn target(&self, name: &str, _: Protocol, table: &ModelTable) -> Target {
        Target::named(Host::Mantle, name, table)
    }

    fn tariff(&self, purchase: Purchase) -> Option<Tariff> {
        purchase.at(&["mantle", "bedrock"])
    }

    fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    /// Each region has its own address, so a configured address fixes the region.
    fn region_of(&self, target: &Target) -> Result<Option<String>, Error> {
        if self.has_own_address || self.region.is_none() {
            return Ok(self.region.clone());
        }
        Ok(Some(target.mantle_region()?.to_owned()))
    }

    fn catalogued(&self) -> Vec<String> {
        aws::catalogued(Host::Mantle, Kind::Mantle)
    }

    fn obstacle(&self) -> Option<(&'static str, &'static str)> {
        if self.region.is_none() { Some(NO_REGION) } else { self.uses_fips.then_some(NO_FIPS) }
    }
}
