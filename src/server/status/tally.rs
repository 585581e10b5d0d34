//! The counters that the status page shows, read from the metrics and summed by subject.

use std::collections::BTreeMap;

use prometheus::proto::{Metric, MetricFamily};

const TOKEN_TYPES: [&str; 4] = ["input", "cache_read", "cache_write", "output"];

/// What an amount is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    All,
    Target(String),
    Key(String),
    Error(String),
    FailedAttempt(String),
    Degradation(String),
}

/// Amounts by the name of their measure. None is zero.
pub type Amounts = BTreeMap<&'static str, f64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally(pub BTreeMap<Subject, Amounts>);

impl Tally {
    pub fn of(families: &[MetricFamily]) -> Self {
        let mut tally = Self::default();
        for family in families {
            family.get_metric().iter().for_each(|series| tally.read(family.name(), series));
        }
        tally
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let mut change = Self::default();
        for (subject, measure, amount) in self.entries() {
            change.add(subject.clone(), measure, amount - earlier.get(subject, measure));
        }
        change
    }

    pub fn sum<'t>(tallies: impl IntoIterator<Item = &'t Self>) -> Self {
        let mut sum = Self::default();
        for (subject, measure, amount) in tallies.into_iter().flat_map(Self::entries) {
            sum.add(subject.clone(), measure, amount);
        }
        sum
    }

    pub fn get(&self, subject: &Subject, measure: &str) -> f64 {
        self.0.get(subject).and_then(|amounts| amounts.get(measure)).copied().unwrap_or_default()
    }

    fn read(&mut self, metric: &str, series: &Metric) {
        let label = |name| {
            let pair = series.get_label().iter().find(|pair| pair.name() == name);
            pair.map(|pair| pair.value()).filter(|value| !matches!(*value, "" | "none"))
        };
        let amount = series.get_counter().get_value();
        let mut count = |subject: Option<Subject>, measure| {
            subject.into_iter().for_each(|subject| self.add(subject, measure, amount));
        };
        let target = || {
            let (provider, model) = (label("provider")?, label("model")?);
            Some(Subject::Target(format!("{provider}/{model}")))
        };
        let mut count_usage = |measure| {
            count(Some(Subject::All), measure);
            count(target(), measure);
            count(label("key").map(|key| Subject::Key(key.into())), measure);
        };
        match metric {
            "tolmach_cost_usd_total" => count_usage("cost"),
            "tolmach_tokens_total" => {
                TOKEN_TYPES.into_iter().filter(|kind| label("type") == Some(kind)).for_each(count_usage)
            }
            "tolmach_requests_total" => {
                count_usage("requests");
                match label("outcome") {
                    Some("ok") => count(target(), "answered"),
                    Some("cancelled") | None => {}
                    Some(kind) => {
                        count_usage("errors");
                        count(Some(Subject::Error(kind.into())), "count");
                    }
                }
            }
            "tolmach_upstream_failures_total" => {
                count(target(), "failed_attempts");
                count(label("kind").map(|kind| Subject::FailedAttempt(kind.into())), "count");
            }
            "tolmach_degradations_total" => {
                let name = label("field").zip(label("action"));
                let name = name.map(|(field, action)| format!("{field}={action}"));
                count(name.map(Subject::Degradation), "count");
            }
            _ => {}
        }
    }

    fn add(&mut self, subject: Subject, measure: &'static str, amount: f64) {
        if amount > 0.0 {
            *self.0.entry(subject).or_default().entry(measure).or_default() += amount;
        }
    }

    fn entries(&self) -> impl Iterator<Item = (&Subject, &'static str, f64)> {
        self.0
            .iter()
            .flat_map(|(subject, amounts)| amounts.iter().map(move |(measure, amount)| (subject, *measure, *amount)))
    }
}
