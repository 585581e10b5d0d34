//! The tables of the config that are plain numbers and switches.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{self, AddressRange};

const MIB: usize = 1 << 20;

/// These settings limit how long Tolmach waits for providers and clients.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// DNS and the TCP and TLS handshakes with a provider may take this long. It cannot be 0.
    #[serde(deserialize_with = "values::time_limit", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub connect: Duration,
    /// A provider may take this long to start its reply, which for an unstreamed call covers the whole generation. With
    /// 0, there is no limit.
    #[serde(deserialize_with = "values::optional_time_limit", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub first_byte: Duration,
    /// A provider may be silent for this long in the middle of a reply. With 0, there is no limit.
    #[serde(deserialize_with = "values::optional_time_limit", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub idle: Duration,
    /// A client may be silent for this long while it sends its request. It cannot be 0.
    #[serde(deserialize_with = "values::time_limit", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub client_read: Duration,
    /// A client may stop reading its reply for this long. It cannot be 0.
    #[serde(deserialize_with = "values::time_limit", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub client_write: Duration,
    /// After this much silence in a stream, Tolmach sends the client a keep-alive. With 0, it sends none.
    #[serde(deserialize_with = "values::optional_time_limit", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub keep_alive: Duration,
    /// Tolmach keeps an unused connection to a provider for this long. With 0, it keeps none.
    #[serde(deserialize_with = "values::duration", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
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

/// These settings limit the memory that requests can take.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// One request's body may be this large, after decompression.
    #[serde(deserialize_with = "values::size", serialize_with = "values::write_size")]
    #[schemars(with = "values::Size")]
    pub request_body: usize,
    /// All bodies that are held at one time may take this much memory, where a request counts three times its size.
    /// Beyond it, clients get a 503 with `Retry-After`.
    #[serde(deserialize_with = "values::size", serialize_with = "values::write_size")]
    #[schemars(with = "values::Size")]
    pub in_flight: usize,
    /// Tolmach keeps this much model output in memory, for clients that refer to it but do not send it back. A change
    /// needs a restart.
    #[serde(deserialize_with = "values::size", serialize_with = "values::write_size")]
    #[schemars(with = "values::Size")]
    pub recall: usize,
    /// Tolmach keeps this much of stored responses in memory, with their prompts. A change needs a restart.
    #[serde(deserialize_with = "values::size", serialize_with = "values::write_size")]
    #[schemars(with = "values::Size")]
    pub responses: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { request_body: 64 * MIB, in_flight: 256 * MIB, recall: 32 * MIB, responses: 64 * MIB }
    }
}

/// These settings decide what happens when a provider fails before any output has reached the client.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// Tolmach tries a target this many more times before it goes on to the route's next target.
    pub retries: u32,
    /// Tolmach pauses for about this long before the first retry, and doubles the pause for each further one. With 0,
    /// it does not pause.
    #[serde(deserialize_with = "values::duration", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub backoff: Duration,
    /// No pause before a retry is longer than this. If a provider's `Retry-After` asks for more, the request goes to
    /// the next target, or the client gets the error.
    #[serde(deserialize_with = "values::duration", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub max_wait: Duration,
    /// Beyond a small allowance, a provider gets retries for at most this share of its requests, from 0 to 1. This
    /// keeps retries from multiplying an outage.
    #[serde(deserialize_with = "values::share")]
    pub budget: f64,
    /// A failing target stays at the end of its routes for this long. With 0, it keeps its place.
    #[serde(deserialize_with = "values::duration", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub cooldown: Duration,
    /// A request waits at most this long for room at a busy target. With 0, no request waits.
    #[serde(deserialize_with = "values::duration", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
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

/// This table decides what happens on SIGTERM.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    /// Open requests may go on for this long, and then get an error. With 0, Tolmach does not wait for them.
    #[serde(deserialize_with = "values::duration", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub drain: Duration,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self { drain: Duration::from_secs(5 * 60) }
    }
}

/// When a client gives an image or a document by URL and the provider takes only bytes, Tolmach fetches it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Media {
    /// Tolmach fetches such URLs. With `false`, the client gets a 400.
    pub fetch: bool,
    /// Tolmach may fetch from these ranges, such as `"10.1.0.0/16"`, although they are not public.
    pub allow: Vec<AddressRange>,
    /// One request may fetch this much in all.
    #[serde(deserialize_with = "values::size", serialize_with = "values::write_size")]
    #[schemars(with = "values::Size")]
    pub max_size: usize,
    /// Fetching all of one request's URLs may take this long, redirects included. It cannot be 0.
    #[serde(deserialize_with = "values::time_limit", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub timeout: Duration,
}

impl Default for Media {
    fn default() -> Self {
        Self { fetch: true, allow: Vec::new(), max_size: 32 * MIB, timeout: Duration::from_secs(20) }
    }
}

/// The form of the line that is logged for each request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AccessLog {
    #[default]
    Text,
    Json,
    Off,
}

/// How much of an error goes into the log, the spans and the status page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogErrors {
    /// Tolmach keeps the status, the code and the message, without what the message quotes of the request.
    #[default]
    Messages,
    /// Tolmach keeps only the status and the code.
    Codes,
}
