//! The summary that `tolmach run` prints at its end.

use std::{collections::BTreeMap, fmt};

use parking_lot::Mutex;
use tolmach_filters::Operation;

use super::{Record, Sink};
use crate::attempts::Outcome;

/// Field names come from the client.
const MAX_DEGRADATIONS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub requests: u64,
    pub failed: u64,
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// How many requests had each `field=action`.
    pub degradations: BTreeMap<String, u64>,
    /// Those that the proxy ran. One that fails does not fail its request.
    pub searches: u64,
    pub failed_searches: u64,
    /// The latest. `tolmach run` has no log to show it in.
    pub search_warning: Option<String>,
}

impl Sink for Mutex<Totals> {
    fn record(&self, record: &Record) {
        // Agents probe paths that we do not serve; those are not failed calls.
        if !matches!(record.operation, Some(Operation::Generate | Operation::Embed | Operation::Task(_))) {
            return;
        }
        let (mut totals, usage) = (self.lock(), record.usage());
        totals.requests += 1;
        totals.failed += u64::from(matches!(record.outcome, Outcome::Failed(_)));
        totals.input = totals.input.saturating_add(usage.input);
        totals.cache_read = totals.cache_read.saturating_add(usage.cache_read);
        totals.cache_write = totals.cache_write.saturating_add(usage.cache_write());
        totals.output = totals.output.saturating_add(usage.output);
        for search in &record.searches {
            totals.searches += 1;
            totals.failed_searches += u64::from(matches!(search.outcome, Outcome::Failed(_)));
            totals.search_warning = search.warning.clone().or(totals.search_warning.take());
        }
        for degradation in record.degradations() {
            let name = format!("{}={}", degradation.field, degradation.action);
            if totals.degradations.len() < MAX_DEGRADATIONS || totals.degradations.contains_key(&name) {
                *totals.degradations.entry(name).or_default() += 1;
            }
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, failed, input, cache_read, cache_write, output, degradations, .. } = self;
        let prompt = *input as f64 + *cache_read as f64 + *cache_write as f64;
        writeln!(f, "requests: {requests} ({failed} failed)")?;
        if self.searches > 0 {
            writeln!(f, "searches: {} ({} failed)", self.searches, self.failed_searches)?;
        }
        if let Some(warning) = &self.search_warning {
            writeln!(f, "  {warning}")?;
        }
        writeln!(f, "tokens: {input} input, {cache_read} cache read, {cache_write} cache write, {output} output")?;
        writeln!(f, "cache hit rate: {:.0}%", 100.0 * *cache_read as f64 / prompt.max(1.0))?;
        let listed: Vec<_> = degradations.iter().map(|(name, count)| format!("{name} ({count})")).collect();
        write!(f, "degradations: {}", if listed.is_empty() { "none".into() } else { listed.join(", ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hit_rate_is_reads_over_all_prompt_tokens() {
        let totals =
            Totals { requests: 2, input: 100, cache_read: 800, cache_write: 100, output: 14, ..Totals::default() };
        assert_eq!(
            totals.to_string(),
            "requests: 2 (0 failed)\ntokens: 100 input, 800 cache read, 100 cache write, 14 output\ncache hit rate: 80%\ndegradations: none"
        );
    }
}
