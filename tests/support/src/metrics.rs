//! Reads Prometheus's text format.

use std::collections::BTreeSet;

use crate::Tokens;

/// One scrape.
#[derive(Debug)]
pub struct Metrics {
    samples: Vec<Sample>,
}

#[derive(Debug)]
struct Sample {
    name: String,
    labels: Vec<(String, String)>,
    value: f64,
}

impl Metrics {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Self { samples: lines.map(Sample::parse).collect() }
    }

    /// The sum of the series that have all of these labels; zero if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let has_labels = |sample: &&Sample| labels.iter().all(|(key, value)| sample.label(key) == Some(value));
        self.named(name).filter(has_labels).map(|sample| sample.value).sum()
    }

    /// Every value that one label takes in one metric.
    pub fn values(&self, name: &str, label: &str) -> BTreeSet<&str> {
        self.named(name).filter_map(|sample| sample.label(label)).collect()
    }

    pub fn series(&self) -> usize {
        self.samples.len()
    }

    /// `tolmach_tokens_total` by type, over the series that have these labels.
    pub fn tokens(&self, labels: &[(&str, &str)]) -> Tokens {
        let of = |kind| self.sum("tolmach_tokens_total", &[labels, &[("type", kind)]].concat()) as u64;
        Tokens {
            input: of("input"),
            cache_read: of("cache_read"),
            cache_write: of("cache_write"),
            output: of("output"),
        }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(move |sample| sample.name == name)
    }
}

impl Sample {
    fn parse(line: &str) -> Self {
        let (series, value) = line.rsplit_once(' ').unwrap_or_else(|| panic!("not a sample: {line}"));
        let (name, mut rest) = series.split_once('{').unwrap_or((series, ""));
        let mut labels = Vec::new();
        while let Some((key, quoted)) = rest.split_once('=') {
            // A label's escapes are a subset of JSON's.
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            labels.push((key.trim_start_matches(',').to_owned(), strings.next().unwrap().unwrap()));
            rest = &quoted[strings.byte_offset()..];
        }
        Self { name: name.to_owned(), labels, value: value.parse().unwrap() }
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}
