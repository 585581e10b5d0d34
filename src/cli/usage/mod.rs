//! `tolmach usage`: the ledger, summed for a period.

mod format;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Args;
use jiff::civil::{Date, date};

use self::format::{Format, Report};
use super::common::{ConfigOption, Outcome};
use crate::accounting::Moment;
use crate::accounting::store::{Group, Sums};

#[derive(Args)]
pub struct Usage {
    #[command(flatten)]
    config: ConfigOption,
    /// What to group by, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "key,team,model,day", value_parser = parse_group)]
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
        let report = Report { first, last, sums: Sums::open(&store, first..=last, &groups)? };
        let mut out = BufWriter::new(io::stdout().lock());
        report.write(self.format, &mut out)?;
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn parse_group(text: &str) -> Result<Group, &'static str> {
    let group = Group::ALL.into_iter().find(|group| group.name().eq_ignore_ascii_case(text.trim()));
    group.ok_or("expected key, team, provider, model, day or month")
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
