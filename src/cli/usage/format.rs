//! A report as a table, CSV or JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use clap::ValueEnum;
use jiff::civil::Date;

use crate::{cost::NanoUsd, quota::Totals};

const FIGURES: [&str; 8] = [
    "requests",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "cost_usd",
    "estimated_usd",
    "unpriced_requests",
];

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

pub struct Report {
    pub first: Date,
    pub last: Date,
    pub groups: Vec<&'static str>,
    /// By one value for each group.
    pub sums: BTreeMap<Vec<String>, Totals>,
}

impl Report {
    pub fn write(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        match format {
            Format::Table => self.table(out),
            Format::Csv => self.csv(out),
            Format::Json => self.json(out),
        }
    }

    fn table(&self, out: &mut impl Write) -> io::Result<()> {
        let rounded = |amount| format!("{:.4}", crate::cost::usd(amount));
        let mut lines =
            vec![Vec::from_iter(self.columns().map(|name| name.trim_end_matches("_tokens").to_uppercase()))];
        let mut total = Totals::default();
        for (labels, totals) in &self.sums {
            let labels = labels.iter().map(|label| if label.is_empty() { "-" } else { label }.to_owned());
            lines.push(labels.chain(figures(totals, rounded)).collect());
            total += *totals;
        }
        let labels = (0..self.groups.len()).map(|at| if at == 0 { "TOTAL" } else { "" }.to_owned());
        lines.push(labels.chain(figures(&total, rounded)).collect());

        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let widths = Vec::from_iter((0..lines[0].len()).map(width));
        writeln!(out, "From {} to {}, in UTC\n", self.first, self.last)?;
        for line in &lines {
            let cells = line.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                if column < self.groups.len() { format!("{cell:width$}") } else { format!("{cell:>width$}") }
            });
            writeln!(out, "{}", Vec::from_iter(cells).join("  "))?;
        }
        Ok(())
    }

    fn csv(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}", Vec::from_iter(self.columns()).join(","))?;
        for (labels, totals) in &self.sums {
            let cells = labels.iter().map(|label| csv_text(label)).chain(figures(totals, exact));
            writeln!(out, "{}", Vec::from_iter(cells).join(","))?;
        }
        Ok(())
    }

    /// One row a line, with its members in the order of the columns and every digit of its cost.
    fn json(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.sums.iter().map(|(labels, totals)| {
            let labels = labels.iter().map(|label| serde_json::json!(Some(label).filter(|label| !label.is_empty())));
            let values = labels.map(|label| label.to_string()).chain(figures(totals, exact));
            let members = self.columns().zip(values).map(|(name, value)| format!("\"{name}\":{value}"));
            format!("\n{{{}}}", Vec::from_iter(members).join(","))
        });
        writeln!(out, "[{}\n]", Vec::from_iter(rows).join(","))
    }

    fn columns(&self) -> impl Iterator<Item = &'static str> {
        self.groups.iter().copied().chain(FIGURES)
    }
}

fn figures(totals: &Totals, money: impl Fn(NanoUsd) -> String) -> [String; FIGURES.len()] {
    [
        totals.requests.to_string(),
        totals.input.to_string(),
        totals.cache_read.to_string(),
        totals.cache_write.to_string(),
        totals.output.to_string(),
        money(totals.nano_usd),
        money(totals.estimated_nano_usd),
        totals.unpriced_requests.to_string(),
    ]
}

fn exact(amount: NanoUsd) -> String {
    format!("{}.{:09}", amount / 1_000_000_000, amount % 1_000_000_000)
}

/// Spreadsheets run a cell that starts like a formula, and some take `;` for the separator.
fn csv_text(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    if text.contains([',', ';', '"', '\n', '\r']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}
