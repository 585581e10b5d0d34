//! A seeded simulation: replicas drive the real machine and accounts through random faults, aborts, reloads and
//! outages, against providers that keep their own bills.

mod crowd;
mod provider;
mod store;
mod world;

use self::world::{Configs, Seen, World};

const HISTORIES: u64 = 100_000;

#[test]
fn the_ledger_equals_the_bills_no_budget_is_overrun_and_no_hold_leaks() {
    let (configs, threads) = (Configs::load(), std::thread::available_parallelism().map_or(1, usize::from));
    let play = |first: usize| {
        let mut seen = Seen::default();
        (first as u64..HISTORIES).step_by(threads).for_each(|seed| World::play(seed, &configs, &mut seen));
        seen
    };
    let shares = std::thread::scope(|scope| {
        let players = Vec::from_iter((0..threads).map(|first| scope.spawn(move || play(first))));
        Vec::from_iter(players.into_iter().map(|player| player.join().unwrap()))
    });
    // A simulation in which these were rare would prove little.
    for event in [
        "answer",
        "abort",
        "resend",
        "translate",
        "wait",
        "revisit",
        "billed failure",
        "held",
        "share used",
        "spent",
        "team spent",
        "overrun",
    ] {
        let count: u64 = shares.iter().filter_map(|seen| seen.get(event)).sum();
        assert!(count > HISTORIES / 100, "{event} happened {count} times");
    }
}
