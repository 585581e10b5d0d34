//! What translation costs, with no proxy around it. Takes a word, to run only the rows whose title
//! has it, or `growth`. Fails if a pair stands out or a cost grows faster than its input.

mod meter;
mod shapes;
mod work;

use std::process::ExitCode;

use tolmach_oracle::pair::{CLIENTS, Pair};

use crate::meter::{Cost, Growth, compare, measure, median};
use crate::work::Work::{self, OwnRequest, Reply, Request, SearchReply, SearchStream, Stream};

const KB: usize = 1000;
const MB: usize = 1000 * KB;

const TABLES: [(&str, Work, usize); 9] = [
    ("request, 1 KB of chat", Request(shapes::short_chat), KB),
    ("request, 400 KB of an agent's history", Request(shapes::agent_history), 400 * KB),
    ("request, 20 MB of an agent's history", Request(shapes::agent_history), 20 * MB),
    ("request, 20 MB in one image", Request(shapes::one_image), 20 * MB),
    ("reply, 1 KB", Reply(shapes::prose), KB),
    ("reply, 400 KB", Reply(shapes::prose), 400 * KB),
    ("reply, 20 MB", Reply(shapes::prose), 20 * MB),
    ("stream, 1,000 text events", Stream(shapes::prose), 12 * KB),
    ("stream, 12 KB of thought and a call", Stream(shapes::file_write), 12 * KB),
];

/// Each at this size and at ten times it.
const GROWTH: [(&str, Work, usize); 16] = [
    ("request, one text", Request(shapes::one_text), 2 * MB),
    ("request, one image", Request(shapes::one_image), 2 * MB),
    ("request, small messages", Request(shapes::small_messages), 400 * KB),
    ("request, an agent's history", Request(shapes::agent_history), 2 * MB),
    ("request, parallel calls", Request(shapes::parallel_calls), 200 * KB),
    ("request, tools", Request(shapes::many_tools), 200 * KB),
    ("request, deferred tools", OwnRequest(shapes::deferred_tools), 75 * KB),
    ("request, documents of one name", Request(shapes::many_documents), 100 * KB),
    ("request, a union of wide schemas", Request(shapes::wide_union), 100 * KB),
    ("reply, one text", Reply(shapes::prose), 2 * MB),
    ("reply, calls", Reply(shapes::many_calls), 100 * KB),
    ("reply, citations", SearchReply(shapes::citations), 15 * KB),
    ("stream, text events", Stream(shapes::prose), 24 * KB),
    ("stream, a thought and a call", Stream(shapes::file_write), 24 * KB),
    ("stream, calls", Stream(shapes::many_calls), 50 * KB),
    ("stream, citations", SearchStream(shapes::citations), 15 * KB),
];

/// Buffers grow by doubling, so linear growth can show as up to twice itself.
const MOST_GROWTH: f64 = 20.0;

fn main() -> ExitCode {
    let only = std::env::args().nth(1).unwrap_or_default();
    let is_wanted = |(title, ..): &(&str, Work, usize)| title.contains(&only);
    let mut holds = true;
    for (title, work, size) in TABLES.into_iter().filter(is_wanted) {
        holds &= print_table(title, work, size);
    }
    println!("Ten times the input: the median and the worst pair's growth\n{:36}{:34}peak memory", "", "time");
    for (title, work, size) in GROWTH.into_iter().filter(|row| only == "growth" || is_wanted(row)) {
        holds &= print_growth(title, work, size);
    }
    let bare = compare([2 * MB, 20 * MB].map(work::bare_copy));
    println!("  {:34}{:.1}", "for scale, a bare copy of 2 MB", bare.time);
    if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn print_table(title: &str, work: Work, size: usize) -> bool {
    let [costs, reading] =
        [work.runs(size), work.reading_runs(size)].map(|runs| Vec::from_iter(runs.into_iter().map(measure)));
    let cell = |cost: &Cost| format!("{:>11.1} {:>5.2}", cost.nanos / 1000.0, cost.per_byte());
    let forms = Pair::matrix().step_by(CLIENTS.len()).map(|pair| pair.target.api().name());
    let headings = forms.chain(reading.first().map(|_| "reader alone"));
    println!("{title}: µs, and ns for each byte read and written");
    println!("{:11}{}", "", String::from_iter(headings.map(|heading| format!("{heading:>17}"))));
    for (row, client) in CLIENTS.iter().enumerate() {
        let cells = costs[row..].iter().step_by(CLIENTS.len()).chain(reading.get(row));
        println!("  {:9}{}", client.name(), String::from_iter(cells.map(cell)));
    }

    let per_byte = Vec::from_iter(costs.iter().map(|cost| cost.per_byte()));
    let median = median(&per_byte);
    let dear = Pair::matrix().zip(per_byte).filter(|(_, cost)| *cost > 2.0 * median);
    let dear = Vec::from_iter(dear.map(|(pair, cost)| format!("{} {:.1}x", name(pair), cost / median)));
    let named = if dear.is_empty() { "none".into() } else { dear.join(", ") };
    println!("  Above twice the median of {median:.2} ns: {named}\n");
    dear.is_empty()
}

fn print_growth(title: &str, work: Work, size: usize) -> bool {
    let sizes = work.runs(size).into_iter().zip(work.runs(size * 10));
    let growths = Vec::from_iter(sizes.map(|(small, large)| compare([small, large])));
    let measures: [fn(&Growth) -> f64; 2] = [|growth| growth.time, |growth| growth.memory];
    let mut holds = true;
    print!("  {title:34}");
    for measure in measures {
        let growth = Vec::from_iter(growths.iter().map(measure));
        let (pair, worst) = Pair::matrix().zip(&growth).max_by(|a, b| a.1.total_cmp(b.1)).expect("pairs");
        print!("{:<5.1}{worst:<5.1}{:24}", median(&growth), name(pair));
        holds &= *worst <= MOST_GROWTH;
    }
    println!("{}", if holds { "" } else { "too steep" });
    holds
}

fn name(pair: Pair) -> String {
    format!("{} to {}", pair.client.name(), pair.target.api().name())
}
