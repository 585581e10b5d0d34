//! When a key stops working.

use std::str::FromStr;

use jiff::{Timestamp, civil::Date, tz::Offset};
use schemars::JsonSchema;
use serde::Deserialize;

/// The last day on which it works, in UTC, or the time at which it stops, with an offset.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value")]
#[schemars(with = "String", title = "date or time")]
pub struct Expiry(pub Timestamp);

impl FromStr for Expiry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let end_of_day = || {
            let day = Date::strptime("%Y-%m-%d", text).ok()?;
            Offset::UTC.to_timestamp(day.tomorrow().ok()?.into()).ok()
        };
        let time = text.parse().ok().or_else(end_of_day);
        time.map(Self).ok_or_else(|| "expected a day such as 2027-06-30, or a time such as 2027-06-30T17:00:00Z".into())
    }
}

impl TryFrom<toml::Value> for Expiry {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value {
            toml::Value::Datetime(time) => time.to_string().parse(),
            other => other.as_str().unwrap_or_default().parse(),
        }
    }
}
