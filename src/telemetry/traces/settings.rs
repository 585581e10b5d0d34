//! OpenTelemetry's standard variables. They are often set for a whole cluster, so a bad one never stops the proxy.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::otlp::Encoding;
use crate::config::{Environment, read_text};
use crate::providers::{Network, Origin};
use crate::telemetry::trace_context::Sampler;

const GRPC_PATH: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

pub struct TraceSettings {
    pub(super) collector: Collector,
    pub(super) encoding: Encoding,
    pub(super) resource: Vec<(String, String)>,
    pub(super) sampler: Sampler,
    pub(super) has_content: bool,
    pub(super) batches: Batches,
}

pub(super) struct Collector {
    /// Its scheme, host and port. The rest of its URL may hold a secret.
    pub name: String,
    pub origin: Origin,
    pub path: Uri,
    pub headers: HeaderMap,
    pub is_grpc: bool,
    pub compresses: bool,
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct Batches {
    pub delay: Duration,
    pub spans: usize,
    pub waiting_spans: usize,
}

struct Variables<'a> {
    environment: &'a Environment,
    warnings: &'a mut Vec<String>,
}

impl TraceSettings {
    pub fn collector_name(&self) -> &str {
        &self.collector.name
    }

    /// `None` if traces are off.
    pub fn read(environment: &Environment, network: &Network, warnings: &mut Vec<String>) -> Option<Arc<Self>> {
        let mut variables = Variables { environment, warnings };
        if !variables.ask_for_traces() {
            return None;
        }
        let settings = variables.settings(network).map_err(|why| warnings.push(format!("traces are off: {why}")));
        settings.ok().map(Arc::new)
    }
}

impl<'a> Variables<'a> {
    fn ask_for_traces(&self) -> bool {
        let is_wanted = match self.word("OTEL_TRACES_EXPORTER") {
            Some(exporters) => exporters.split(',').any(|name| name.trim() == "otlp"),
            None => self.exporter("ENDPOINT").is_some(),
        };
        is_wanted && self.word("OTEL_SDK_DISABLED").as_deref() != Some("true")
    }

    fn settings(&mut self, network: &Network) -> Result<TraceSettings, String> {
        let protocol = self.exporter("PROTOCOL").map(|(name, value)| (name, value.to_ascii_lowercase()));
        let (encoding, is_grpc) = match protocol.as_ref().map(|(name, value)| (name, value.as_str())) {
            None | Some((_, "http/protobuf")) => (Encoding::Protobuf, false),
            Some((_, "http/json")) => (Encoding::Json, false),
            Some((_, "grpc")) => (Encoding::Protobuf, true),
            Some((name, _)) => return Err(format!("{name} must be http/protobuf, http/json or grpc")),
        };
        let has_content = matches!(self.word(CONTENT).as_deref(), Some("true" | "span_only" | "span_and_event"));
        let collector = self.collector(network, is_grpc)?;
        if has_content {
            self.warnings.push(format!("{CONTENT} is set, so prompts and replies go to {}", collector.name));
        }
        let batches = Batches {
            delay: Duration::from_millis(self.number("OTEL_BSP_SCHEDULE_DELAY").unwrap_or(1000).into()),
            spans: self.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(512) as usize,
            waiting_spans: self.number("OTEL_BSP_MAX_QUEUE_SIZE").unwrap_or(u32::MAX) as usize,
        };
        Ok(TraceSettings {
            collector,
            encoding,
            resource: self.resource(),
            sampler: self.sampler(),
            has_content,
            batches,
        })
    }

    fn collector(&mut self, network: &Network, is_grpc: bool) -> Result<Collector, String> {
        let url = self.url(is_grpc)?;
        let mut network = network.for_provider(true);
        if let Some((name, path)) = self.exporter("CERTIFICATE") {
            let trusted = read_text(Path::new(path)).and_then(|pem| network.trust_only(&pem));
            trusted.map_err(|why| format!("{name}: {why}"))?;
        }
        let origin = network.origin(&url)?;
        let timeout = self.exporter("TIMEOUT").and_then(|(name, _)| self.number(&name));
        Ok(Collector {
            name: url.origin().ascii_serialization(),
            origin: if is_grpc { origin.with_http2_only() } else { origin },
            path: url[Position::BeforePath..Position::AfterQuery]
                .parse()
                .map_err(|_| "the endpoint's path is invalid")?,
            headers: self.headers()?,
            is_grpc,
            compresses: self.exporter("COMPRESSION").is_some_and(|(_, value)| value.eq_ignore_ascii_case("gzip")),
            timeout: Duration::from_millis(timeout.unwrap_or(10_000).into()),
        })
    }

    fn url(&self, is_grpc: bool) -> Result<Url, String> {
        let default = if is_grpc { "http://localhost:4317" } else { "http://localhost:4318" };
        let (name, written) = self.exporter("ENDPOINT").unwrap_or((String::new(), default));
        // gRPC's endpoints are often written with no scheme.
        let is_insecure = self.exporter("INSECURE").is_some_and(|(_, value)| value.eq_ignore_ascii_case("true"));
        let scheme = match is_grpc && !written.contains("://") {
            true if is_insecure => "http://",
            true => "https://",
            false => "",
        };
        let url = Url::parse(&[scheme, written].concat()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| format!("{name} must be a URL such as {default}"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(format!("{name} must hold no user or password; put them in OTEL_EXPORTER_OTLP_HEADERS"));
        }
        let base = url.path().trim_end_matches('/');
        if is_grpc {
            url.set_path(GRPC_PATH);
        } else if !name.contains("TRACES") && !base.ends_with("/v1/traces") {
            url.set_path(&format!("{base}/v1/traces"));
        }
        Ok(url)
    }

    fn headers(&self) -> Result<HeaderMap, String> {
        let Some((name, list)) = self.exporter("HEADERS") else { return Ok(HeaderMap::new()) };
        let header = |(name, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers = pairs(list).and_then(|pairs| pairs.into_iter().map(header).collect());
        headers.ok_or_else(|| format!("{name} must be a list such as name=value,other=value"))
    }

    fn resource(&mut self) -> Vec<(String, String)> {
        let listed = pairs(self.environment.get("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default());
        let listed =
            listed.or_else(|| self.ignore("OTEL_RESOURCE_ATTRIBUTES", "a list such as name=value,other=value"));
        let own = [("service.name", "tolmach"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let named = self.environment.get("OTEL_SERVICE_NAME").map(|name| ("service.name", name));
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        // The later of two with one name stands.
        let all = own.map(owned).into_iter().chain(listed.unwrap_or_default()).chain(named.map(owned));
        std::collections::BTreeMap::from_iter(all).into_iter().collect()
    }

    fn sampler(&mut self) -> Sampler {
        const DEFAULT: Sampler = Sampler { follows_parent: true, ratio: 1.0 };
        let Some(name) = self.word("OTEL_TRACES_SAMPLER") else { return DEFAULT };
        let ratio = match name.trim_start_matches("parentbased_") {
            "always_on" => Some(1.0),
            "always_off" => Some(0.0),
            "traceidratio" => {
                let ratio = self.environment.get("OTEL_TRACES_SAMPLER_ARG").unwrap_or("1").parse().ok();
                let ratio = ratio.filter(|ratio| (0.0..=1.0).contains(ratio));
                ratio.or_else(|| self.ignore("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1")).or(Some(1.0))
            }
            _ => self.ignore(
                "OTEL_TRACES_SAMPLER",
                "always_on, always_off or traceidratio, or parentbased_ and one of them",
            ),
        };
        ratio.map_or(DEFAULT, |ratio| Sampler { follows_parent: name.starts_with("parentbased_"), ratio })
    }

    /// The name and value of one of the exporter's variables. The one for traces comes before the one for all signals.
    fn exporter(&self, setting: &str) -> Option<(String, &'a str)> {
        let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")];
        names.into_iter().find_map(|name| self.environment.get(&name).map(|value| (name, value)))
    }

    fn word(&self, name: &str) -> Option<String> {
        self.environment.get(name).map(str::to_ascii_lowercase)
    }

    fn number(&mut self, name: &str) -> Option<u32> {
        let number = self.environment.get(name)?.parse().ok().filter(|number| *number > 0);
        number.or_else(|| self.ignore(name, "a whole number above 0"))
    }

    fn ignore<T>(&mut self, name: &str, expected: &str) -> Option<T> {
        self.warnings.push(format!("{name} is ignored: it must be {expected}"));
        None
    }
}

/// Reads `name=value,other=value`, whose values may be percent-encoded.
fn pairs(list: &str) -> Option<Vec<(String, String)>> {
    let pair = |entry: &str| {
        let (name, value) = entry.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8().ok()?.into_owned()))
    };
    list.split(',').filter(|entry| !entry.trim().is_empty()).map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Timeouts;

    /// `O_` stands for the exporter's prefix.
    fn read(variables: &str) -> (Option<Arc<TraceSettings>>, String) {
        let variables = variables.replace("O_", "OTEL_EXPORTER_OTLP_");
        let environment = Environment::from_iter(variables.split(' ').filter_map(|pair| pair.split_once('=')));
        let (network, mut warnings) = (Network::new(&environment, &Timeouts::default()).unwrap(), Vec::new());
        (TraceSettings::read(&environment, &network, &mut warnings), warnings.join("\n"))
    }

    #[test]
    fn the_endpoint_is_read_as_the_sdks_read_it() {
        for (variables, url) in [
            ("O_ENDPOINT=http://c:4318", "http://c:4318/v1/traces"),
            ("O_ENDPOINT=https://c/otlp/?tenant=1", "https://c/otlp/v1/traces?tenant=1"),
            ("O_ENDPOINT=http://c/v1/traces", "http://c/v1/traces"),
            ("O_ENDPOINT=http://c O_TRACES_ENDPOINT=http://d/in", "http://d/in"),
            ("OTEL_TRACES_EXPORTER=console,OTLP", "http://localhost:4318/v1/traces"),
            ("O_ENDPOINT=c:4317 O_PROTOCOL=grpc", &format!("https://c:4317{GRPC_PATH}")),
            ("O_ENDPOINT=c:4317 O_PROTOCOL=grpc O_INSECURE=True", &format!("http://c:4317{GRPC_PATH}")),
        ] {
            let settings = read(variables).0.unwrap();
            assert_eq!(format!("{}{}", settings.collector.name, settings.collector.path), url);
        }
    }

    #[test]
    fn traces_are_off_unless_asked_for() {
        for variables in [
            "OTEL_SERVICE_NAME=x",
            "O_METRICS_ENDPOINT=http://c",
            "O_ENDPOINT=http://c OTEL_SDK_DISABLED=TRUE",
            "O_ENDPOINT=http://c OTEL_TRACES_EXPORTER=none",
        ] {
            assert!(matches!(read(variables), (None, warnings) if warnings.is_empty()), "{variables}");
        }
    }

    #[test]
    fn a_bad_value_is_named_in_a_warning_and_not_repeated() {
        for (variables, named, is_on) in [
            ("O_ENDPOINT=secret:4318", "OTLP_ENDPOINT", false),
            ("O_ENDPOINT=http://me:secret@c", "OTLP_ENDPOINT", false),
            ("O_ENDPOINT=http://c O_HEADERS=secret", "OTLP_HEADERS", false),
            ("O_ENDPOINT=http://c O_HEADERS=a=secret%0A", "OTLP_HEADERS", false),
            ("O_ENDPOINT=http://c O_PROTOCOL=thrift", "OTLP_PROTOCOL", false),
            ("O_ENDPOINT=http://c O_TIMEOUT=10s", "OTLP_TIMEOUT", true),
            ("O_ENDPOINT=http://c OTEL_TRACES_SAMPLER=xray", "SAMPLER", true),
            ("O_ENDPOINT=http://c OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=NaN", "SAMPLER_ARG", true),
        ] {
            let (settings, warnings) = read(variables);
            assert!(warnings.contains(named) && !warnings.contains("secret"), "{variables}: {warnings}");
            assert_eq!(settings.is_some(), is_on, "{variables}");
        }
    }
}
