//! The one log line of a request.

use std::fmt::Write;

use http::HeaderValue;

use super::{Record, logging::JSON_TARGET};
use crate::accounting::{Basis, NanoUsd};
use crate::attempts::Attempt;
use crate::config::AccessLog;

/// Clients and providers choose some of the values.
const MAX_VALUE: usize = 1024;
/// The bytes that need neither quotes nor escapes.
const PLAIN: [bool; 256] = {
    let mut plain = [false; 256];
    let mut byte = b'!';
    while byte <= b'~' {
        plain[byte as usize] = !matches!(byte, b'"' | b'=' | b'\\');
        byte += 1;
    }
    plain
};

pub fn write(format: AccessLog, record: &Record) {
    match format {
        AccessLog::Text => log::info!(target: "tolmach::access", "{}", Line::of(record, false)),
        AccessLog::Json => log::info!(target: JSON_TARGET, "{}", Line::of(record, true)),
        AccessLog::Off => {}
    }
}

fn bounded(value: &str) -> &str {
    &value[..value.floor_char_boundary(MAX_VALUE)]
}

/// From the whole number, which is exact, and far cheaper than printing a float.
fn write_usd(amount: NanoUsd, out: &mut String) {
    const USD: NanoUsd = 1_000_000_000;
    let mut digits = itoa::Buffer::new();
    out.push_str(digits.format(amount / USD));
    let fraction = digits.format(USD + amount % USD)[1..].trim_end_matches('0');
    if !fraction.is_empty() {
        out.push('.');
        out.push_str(fraction);
    }
}

struct Line {
    json: bool,
    text: String,
}

impl Line {
    fn of(record: &Record, json: bool) -> String {
        let mut line = Self { json, text: String::with_capacity(384) };
        if json {
            let _ = write!(line.text, "{{\"time\":\"{:.3}\"", jiff::Timestamp::now());
            line.describe(record);
            line.text.push('}');
        } else {
            line.text.push_str("request");
            line.describe(record);
        }
        line.text
    }

    fn describe(&mut self, record: &Record) {
        self.word("id", Some(record.id.as_str()));
        self.word("client_request_id", record.client_id());
        self.word("protocol", Some(record.protocol.name()));
        self.word("operation", Some(record.operation_name()));
        self.word("key", record.caller.label());
        self.word("issuer", record.caller.person().map(|person| &*person.issuer));
        self.word("subject", record.caller.person().map(|person| &*person.subject));
        self.word("team", record.caller.team());
        self.word("model", record.model.as_deref());
        self.flag("stream", record.streams);
        self.number("status", record.status.map(u64::from));
        self.word("outcome", Some(record.outcome.name()));
        self.number("duration_ms", Some(record.duration.as_millis() as u64));
        self.number("first_token_ms", record.first_token().map(|wait| wait.as_millis() as u64));
        if let Some(Attempt { provenance: attempt, .. }) = record.attempts.last() {
            self.word("provider", Some(attempt.destination.provider.name()));
            self.word("target", Some(attempt.destination.target.id()));
            self.number("attempts", Some(attempt.number.into()));
            self.header("request_id", attempt.request_id.as_ref());
            if !attempt.degradations.is_empty() {
                self.word("degradations", Some(&attempt.degradations.to_string()));
            }
        }
        self.number("searches", Some(record.searches.len() as u64).filter(|count| *count > 0));
        let (usage, estimated) = (record.usage(), record.estimated());
        for (name, tokens) in [
            ("input", usage.input),
            ("cache_read", usage.cache_read),
            ("cache_write", usage.cache_write()),
            ("output", usage.output),
            ("reasoning", usage.reasoning),
            ("estimated_input", estimated.prompt()),
            ("estimated_output", estimated.output),
        ] {
            self.number(name, (tokens > 0).then_some(tokens));
        }
        if let Some(cost) = record.cost() {
            self.name("cost_usd");
            write_usd(cost.amount, &mut self.text);
            self.word("cost_basis", (cost.basis != Basis::Listed).then(|| cost.basis.name()));
        }
        self.flag("partial", record.is_partial());
        let failed = record.attempts.iter().filter(|attempt| attempt.is_upstream_failure);
        let failures = Vec::from_iter(failed.map(|it| format!("{} {}", it.destination().label, it.outcome.name())));
        self.list("failures", &failures);
        self.list("repairs", &record.repairs);
        self.word("cause", record.cause.as_deref());
        self.reasons(&record.attempts);
        self.header("traceparent", record.traceparent.as_ref());
        self.word("trace_id", record.trace.as_ref().map(|trace| hex::encode(trace.id.to_be_bytes())).as_deref());
    }

    /// In JSON one list, and in text one field for each failed attempt.
    fn reasons(&mut self, attempts: &[Attempt]) {
        let mut list = Vec::new();
        for (attempt, reason) in attempts.iter().filter_map(|attempt| Some((attempt, attempt.reason.as_ref()?))) {
            let (number, target) = (attempt.provenance.number, &attempt.destination().label);
            if self.json {
                list.push(serde_json::json!({
                    "attempt": number,
                    "target": bounded(target),
                    "outcome": attempt.outcome.name(),
                    "status": reason.status,
                    "code": reason.code,
                    "message": reason.message,
                    "request_id": attempt.provenance.request_id.as_ref().and_then(|id| id.to_str().ok()).map(bounded),
                }));
            } else {
                self.word(&format!("reason_{number}"), Some(&format!("{target} {reason}")));
            }
        }
        if !list.is_empty() {
            self.name("reasons");
            let _ = write!(self.text, "{}", serde_json::Value::from(list));
        }
    }

    fn name(&mut self, name: &str) {
        if self.json {
            self.text.extend([",\"", name, "\":"]);
        } else {
            self.text.push(' ');
            self.text.push_str(name);
            self.text.push('=');
        }
    }

    /// Inlined, since most fields are absent.
    #[inline]
    fn word(&mut self, name: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.field(name, value);
        }
    }

    fn field(&mut self, name: &str, value: &str) {
        let value = bounded(value);
        let is_plain = !value.is_empty() && value.bytes().all(|byte| PLAIN[usize::from(byte)]);
        self.name(name);
        if is_plain && self.json {
            self.text.extend(["\"", value, "\""]);
        } else if is_plain {
            self.text.push_str(value);
        } else if self.json {
            let _ = write!(self.text, "{}", serde_json::Value::from(value));
        } else {
            let _ = write!(self.text, "{value:?}");
        }
    }

    fn list(&mut self, name: &str, items: &[String]) {
        if !items.is_empty() {
            self.field(name, &items.join(", "));
        }
    }

    fn header(&mut self, name: &str, value: Option<&HeaderValue>) {
        self.word(name, value.and_then(|value| value.to_str().ok()));
    }

    fn number(&mut self, name: &str, value: Option<u64>) {
        if let Some(value) = value {
            self.name(name);
            self.text.push_str(itoa::Buffer::new().format(value));
        }
    }

    fn flag(&mut self, name: &str, set: bool) {
        if set {
            self.name(name);
            self.text.push_str("true");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: &str = "x\" status=500\n\u{1b}[2J";

    fn record(model: &str) -> Record {
        Record { model: Some(model.to_owned()), status: Some(200), ..Record::begin() }
    }

    #[test]
    fn a_model_name_stays_one_value() {
        let awkward = record(AWKWARD);
        assert_eq!(
            Line::of(&awkward, false).replace(awkward.id.as_str(), "ID"),
            r#"request id=ID protocol=chat operation=none model="x\" status=500\n\u{1b}[2J" status=200 outcome=ok duration_ms=0"#
        );
        let parsed: serde_json::Value = serde_json::from_str(&Line::of(&record(AWKWARD), true)).unwrap();
        assert_eq!((parsed["model"].as_str(), parsed["status"].as_u64()), (Some(AWKWARD), Some(200)));
    }

    #[test]
    fn a_cost_reads_as_its_float_does() {
        for amount in [0, 1, 3_150_000, 1_000_000_000, 20_000_000_010] {
            let mut text = String::new();
            write_usd(amount, &mut text);
            assert_eq!(text, crate::accounting::usd(amount).to_string());
        }
    }

    #[test]
    fn a_long_value_is_cut() {
        assert!(Line::of(&record(&"€".repeat(100_000)), false).len() < 2 * MAX_VALUE);
    }
}
