//! The tables of the config that are plain numbers and switches.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{self, AddressRange};

const MIB: usize = 1 << 20;

/// How long each wait may last, as `"30s"`, `"10m"` or a number of seconds.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// For the TCP and TLS handshakes with a provider. Default 10s.
    #[serde(deserialize_with = "values::time_limit")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub connect: Duration,
    /// For the start of a provider's reply, which for an unstreamed call is the whole generation. Default 15m.
    /// 0 is off.
    #[serde(deserialize_with = "values::optional_time_limit")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub first_byte: Duration,
    /// For silence in the middle of a provider's reply. Default 10m. 0 is off.
    #[serde(deserialize_with = "values::optional_time_limit")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub idle: Duration,
    /// For silence from a client that is sending its request. Default 60s.
    #[serde(deserialize_with = "values::time_limit")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub client_read: Duration,
    /// For a client that has stopped reading its reply. Default 60s.
    #[serde(deserialize_with = "values::time_limit")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub client_write: Duration,
    /// The silence after which a stream's client gets a keep-alive. Default 10s. 0 is off.
    #[serde(deserialize_with = "values::optional_time_limit")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub keep_alive: Duration,
    /// How long an unused connection to a provider is kept. Default 50s. With 0, none is.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub pool_idle: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            connect: Duration::from_secs(10),
            first_byte: Duration::from_secs(15 * 60),
            idle: Duration::from_secs(10 * 60),
            client_read: Duration::from_secs(60),
            client_write: Duration::from_secs(60),
            keep_alive: Duration::from_secs(10),
            // Under the 60 s at which most load balancers forget a connection.
            pool_idle: Duration::from_secs(50),
        }
    }
}

/// Sizes, as `"64MiB"`, `"500kB"` or a number of bytes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// One request's body, after decompression. Default 64MiB.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "values::Quantity")]
    pub request_body: usize,
    /// The memory for all bodies held at one time, where a request counts three times its size; past it,
    /// clients get a 503 with `Retry-After`. Default 256MiB.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "values::Quantity")]
    pub in_flight: usize,
    /// Model output kept for clients that refer to it but do not send it back. Read at start-up. Default 32MiB.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "values::Quantity")]
    pub recall: usize,
    /// Stored responses in memory, with their prompts. Read at start-up. Default 64MiB.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "values::Quantity")]
    pub responses: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { request_body: 64 * MIB, in_flight: 256 * MIB, recall: 32 * MIB, responses: 64 * MIB }
    }
}

/// What happens when a provider fails before any output has reached the client.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// Further tries of one target before the route's next is taken. Default 2.
    pub retries: u32,
    /// The first pause, which doubles and is jittered. Default 200ms.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub backoff: Duration,
    /// The longest pause. A longer `Retry-After` moves on to the next target or reaches the client. Default 2s.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub max_wait: Duration,
    /// Retries as a share of requests, from 0 to 1, so that an outage is not multiplied. Default 0.2.
    #[serde(deserialize_with = "values::share")]
    pub budget: f64,
    /// How long a failing target stays at the end of its routes. Default 30s.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub cooldown: Duration,
    /// The longest wait for room at a busy target. Default 30s. With 0, no request waits.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub queue: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            retries: 2,
            backoff: Duration::from_millis(200),
            max_wait: Duration::from_secs(2),
            budget: 0.2,
            cooldown: Duration::from_secs(30),
            queue: Duration::from_secs(30),
        }
    }
}

/// What SIGTERM does.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    /// How long open requests may go on before they get an error. Default 5m.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub drain: Duration,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self { drain: Duration::from_secs(5 * 60) }
    }
}

/// Images and documents that a client gives by URL, for providers that cannot fetch them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Media {
    /// When false, such a request gets a 400. Default true.
    pub fetch: bool,
    /// Address ranges that may be fetched from although they are not public, such as `"10.1.0.0/16"`.
    pub allow: Vec<AddressRange>,
    /// All that one request may fetch. Default 32MiB.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "values::Quantity")]
    pub max_size: usize,
    /// For all of one request's URLs, redirects included. Default 20s.
    #[serde(deserialize_with = "values::time_limit")]
    #[schemars(with = "values::Quantity", skip_serializing)]
    pub timeout: Duration,
}

impl Default for Media {
    fn default() -> Self {
        Self { fetch: true, allow: Vec::new(), max_size: 32 * MIB, timeout: Duration::from_secs(20) }
    }
}

/// The form of the line that is logged for each request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AccessLog {
    #[default]
    Text,
    Json,
    Off,
}

/// How much of an error goes into the log, the spans and the status page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogErrors {
    /// Its status, its code, and its message without what that quotes of the request.
    #[default]
    Messages,
    /// Its status and its code.
    Codes,
}
