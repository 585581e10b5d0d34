//! How single values are written: addresses, durations, sizes, words and lists.

use std::fmt;
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Far above any real use, and far below what would overflow when added to the clock.
const LONGEST_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

/// A number, or text with a unit.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or text in quotes")]
#[schemars(inline)]
pub enum Quantity {
    Number(f64),
    Text(String),
}

impl Quantity {
    fn into_text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text,
        }
    }
}

/// A duration is `"500ms"`, `"30s"`, `"10m"`, `"2h"` or a number of seconds.
#[derive(JsonSchema)]
#[schemars(with = "Quantity", title = "duration")]
pub struct Time;

/// A size is `"500kB"`, `"64MiB"` or a number of bytes.
#[derive(JsonSchema)]
#[schemars(with = "Quantity", title = "size")]
pub struct Size;

/// Writes a default for the schema.
pub fn write_duration<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    let units = [("h", 3_600_000), ("m", 60_000), ("s", 1000)];
    serializer.serialize_str(&in_largest_unit(duration.as_millis(), &units, "ms"))
}

/// Writes a default for the schema.
pub fn write_size<S: Serializer>(bytes: &usize, serializer: S) -> Result<S::Ok, S::Error> {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    serializer.serialize_str(&in_largest_unit(*bytes as u128, &units, "B"))
}

fn in_largest_unit(amount: u128, units: &[(&str, u128)], smallest: &str) -> String {
    match units.iter().find(|(_, size)| amount.is_multiple_of(*size)) {
        Some((unit, size)) => format!("{}{unit}", amount / size),
        None => format!("{amount}{smallest}"),
    }
}

pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = Quantity::deserialize(deserializer)?.into_text().to_lowercase();
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<jiff::SignedDuration>().ok().and_then(|signed| signed.try_into().ok()),
    };
    duration
        .filter(|duration| *duration <= LONGEST_DURATION)
        .ok_or_else(|| D::Error::custom(format!(r#"`{text}` is not a duration; write "500ms", "30s", "10m" or "2h""#)))
}

/// For a wait that must end: 0 would fail every request, or let one client stall for ever.
pub fn time_limit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let limit = duration(deserializer)?;
    if limit.is_zero() {
        return Err(D::Error::custom(r#"this limit cannot be switched off; write a time above 0, such as "30s""#));
    }
    Ok(limit)
}

/// Here 0 means never.
pub fn optional_time_limit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration(deserializer).map(|limit| if limit.is_zero() { LONGEST_DURATION } else { limit })
}

pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let text = Quantity::deserialize(deserializer)?.into_text();
    let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes
        .filter(|bytes| *bytes > 0)
        .ok_or_else(|| D::Error::custom(format!(r#"`{text}` is not a size above zero; write "500kB" or "64MiB""#)))
}

pub fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let share = f64::deserialize(deserializer)?;
    (0.0..=1.0).contains(&share).then_some(share).ok_or_else(|| D::Error::custom("expected a number from 0 to 1"))
}

/// One of an enum's lower-case words, in any letter case.
pub fn word<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(deserializer)?.to_lowercase().into_deserializer())
}

pub fn optional_word<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Option<T>, D::Error> {
    word(deserializer).map(Some)
}

/// An address and port, or a port alone on loopback.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Quantity")]
#[schemars(title = "address")]
pub struct Listen(pub SocketAddr);

impl Default for Listen {
    fn default() -> Self {
        Self((Ipv4Addr::LOCALHOST, 8080).into())
    }
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let on_loopback = |port: &str| port.parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        text.parse().or_else(|_| on_loopback(text.trim_start_matches("localhost:"))).map(Self).map_err(|_| {
            format!("`{text}` is not an address and port; write 127.0.0.1:8080, or 0.0.0.0:8080 for every interface")
        })
    }
}

impl TryFrom<Quantity> for Listen {
    type Error = String;

    fn try_from(quantity: Quantity) -> Result<Self, String> {
        quantity.into_text().parse()
    }
}

/// An address and port, a port alone on loopback, or `"off"`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Quantity")]
#[schemars(title = "address or `\"off\"`")]
pub struct Admin(pub Option<SocketAddr>);

impl Default for Admin {
    fn default() -> Self {
        Self(Some((Ipv4Addr::LOCALHOST, 9090).into()))
    }
}

impl FromStr for Admin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        text.parse().map(|Listen(address)| Self(Some(address)))
    }
}

impl TryFrom<Quantity> for Admin {
    type Error = String;

    fn try_from(quantity: Quantity) -> Result<Self, String> {
        quantity.into_text().parse()
    }
}

/// A range such as `10.1.0.0/16`, or one address.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(title = "address range")]
pub struct AddressRange(#[schemars(with = "String")] pub IpNet);

impl TryFrom<String> for AddressRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range.map(Self).map_err(|_| format!("`{text}` is not an address range; write it like 10.1.0.0/16"))
    }
}

/// A string or a list of strings.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text in quotes, or a list of texts")]
#[schemars(inline)]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

/// A table's named entries, in the order of the file.
#[derive(Debug)]
pub struct InOrder<T>(pub Vec<(String, T)>);

impl<T> Default for InOrder<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for InOrder<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(InOrderVisitor(PhantomData))
    }
}

struct InOrderVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for InOrderVisitor<T> {
    type Value = InOrder<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<InOrder<T>, A::Error> {
        let mut entries: Vec<(toml::Spanned<String>, T)> = Vec::new();
        while let Some(entry) = map.next_entry()? {
            entries.push(entry);
        }
        entries.sort_by_key(|(name, _)| name.span().start);
        Ok(InOrder(entries.into_iter().map(|(name, value)| (name.into_inner(), value)).collect()))
    }
}
