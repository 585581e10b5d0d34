//! `tolmach usage`: the ledger, summed for a period.

mod format;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use jiff::civil::{Date, date};

use self::format::{Format, Report};
use super::{ConfigOption, Outcome};
use crate::quota::{Moment, Row, Totals};

#[derive(Args)]
pub struct Usage {
    #[command(flatten)]
    config: ConfigOption,
    /// What to group by, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "key,team,model,day", value_parser = Group::parse)]
    by: Vec<Group>,
    /// The first day (2027-01-15), month (2027-01) or year, in UTC [default: this month; with --to, the beginning]
    #[arg(long, value_name = "DATE", value_parser = Span::parse)]
    from: Option<Span>,
    /// The last day, month or year, included [default: today]
    #[arg(long, value_name = "DATE", value_parser = Span::parse)]
    to: Option<Span>,
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Table)]
    format: Format,
}

impl Usage {
    pub(super) fn run(self) -> Outcome {
        let today = Moment::now().day;
        let beginning = if self.to.is_some() { date(1970, 1, 1) } else { today.first_of_month() };
        let first = self.from.map_or(beginning, |span| span.first);
        let last = self.to.map_or(today, |span| span.last);
        if first > last {
            return Err(format!("the period begins on {first}, after its end on {last}").into());
        }
        let store = self.config.source().store()?;
        let store = store.ok_or("no spend is kept: pass --config with a file that has a [store]")?;

        let mut groups = Vec::new();
        for group in self.by {
            groups.extend((!groups.contains(&group)).then_some(group));
        }
        let mut sums = BTreeMap::<Vec<String>, Totals>::new();
        for row in store.rows(first..=last)? {
            *sums.entry(groups.iter().map(|group| group.of(&row)).collect()).or_default() += row.totals;
        }
        let report = Report { first, last, groups: groups.iter().map(|group| group.name()).collect(), sums };
        let mut out = BufWriter::new(io::stdout().lock());
        report.write(self.format, &mut out)?;
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Group {
    Key,
    Team,
    Model,
    Day,
    Month,
}

impl Group {
    fn parse(text: &str) -> Result<Self, &'static str> {
        Self::from_str(text.trim(), true).map_err(|_| "expected key, team, model, day or month")
    }

    fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Team => "team",
            Self::Model => "model",
            Self::Day => "day",
            Self::Month => "month",
        }
    }

    fn of(self, row: &Row) -> String {
        match self {
            Self::Key => row.key.to_string(),
            Self::Team => row.team.to_string(),
            Self::Model => row.model.to_string(),
            Self::Day => row.day.to_string(),
            Self::Month => row.day.strftime("%Y-%m").to_string(),
        }
    }
}

/// A day, a month or a year.
#[derive(Clone, Copy)]
struct Span {
    first: Date,
    last: Date,
}

impl Span {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let day: fn(Date) -> Date = |day| day;
        let forms = [("", day), ("-01", Date::last_of_month), ("-01-01", Date::last_of_year)];
        let span = forms.into_iter().find_map(|(rest, last)| {
            let first = Date::strptime("%Y-%m-%d", format!("{}{rest}", text.trim())).ok()?;
            (first.year() >= 1970).then(|| Self { first, last: last(first) })
        });
        span.ok_or("expected a day such as 2027-01-15, a month such as 2027-01, or a year")
    }
}
