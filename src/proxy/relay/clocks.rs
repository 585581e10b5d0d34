//! Keep-alives, time limits and the shutdown deadline.

use std::time::Duration;

use tokio::time::Instant;

use super::state::{Relay, State};
use crate::attempts::Fault;

/// The wait for the end of a body whose meaning is already known.
const LAST_BYTES: Duration = Duration::from_secs(2);
/// The clocks are read at least this often, so that no event has to reset a timer.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A shorter wait for an answer is not worth showing on the status page.
const NOTABLE_SILENCE: Duration = Duration::from_secs(5);

/// What the clocks call for.
pub enum Due {
    NothingUntil(Instant),
    Write,
    Halt,
}

impl Relay {
    /// Restarts the clocks. Time spent waiting for a slow client is not the provider's silence.
    pub fn note_activity(&mut self, heard: bool, wrote: bool) {
        let now = Instant::now();
        if heard && self.received > 0 {
            self.heard_at = now;
        }
        if wrote {
            self.wrote_at = now;
        }
    }

    pub fn check_clocks(&mut self) -> Due {
        if *self.gateway.out_of_time.borrow() {
            self.stop(Fault::shutting_down());
            return Due::Halt;
        }
        let now = Instant::now();
        self.note_silence(now);
        let timeouts = &self.snapshot.config.timeouts;
        let mut wait = CHECK_INTERVAL.min(timeouts.first_byte).min(timeouts.idle);
        if let Some(end) = self.end_of_grace {
            wait = wait.min(end.saturating_duration_since(now));
            if now >= end {
                let hung =
                    || self.attempt.destination.timed_out("the provider did not finish an abandoned reply".into());
                self.stop(if self.streams { Fault::ClientLeft } else { Fault::Transport(hung()) });
                return Due::Halt;
            }
        }
        if let Some((time_limit, setting)) = self.time_limit() {
            wait = wait.min(time_limit.saturating_sub(now - self.heard_at));
            if now - self.heard_at >= time_limit {
                let provider = self.attempt.destination.provider.name();
                let message = format!("provider {provider} sent nothing for {time_limit:?} ({setting})");
                self.stop(Fault::Transport(self.attempt.destination.timed_out(message)));
                return Due::Halt;
            }
        }
        if self.streams && !self.client_lost && !self.translator.is_complete() {
            wait = wait.min(timeouts.keep_alive.saturating_sub(now - self.wrote_at));
            if now - self.wrote_at >= timeouts.keep_alive {
                self.translator.keep_alive(&mut self.unsent);
                self.wrote_at = now;
                return Due::Write;
            }
        }
        Due::NothingUntil(now + wait)
    }

    fn note_silence(&mut self, now: Instant) {
        let is_waiting = matches!(self.state, State::AwaitingHeader | State::Answering) && !self.has_output();
        if !is_waiting || now - self.heard_at < NOTABLE_SILENCE {
            self.silence = None;
        } else if let (None, Some(board)) = (&self.silence, &self.gateway.board) {
            self.silence = Some(board.note_silence(&self.attempt.destination, self.heard_at.into_std()));
        }
    }

    /// How long the provider may now be silent, and the setting that says so.
    fn time_limit(&self) -> Option<(Duration, &'static str)> {
        let timeouts = &self.snapshot.config.timeouts;
        let last_bytes = (LAST_BYTES.min(timeouts.idle), "timeouts.idle");
        match self.state {
            State::Refusing(_) => Some(last_bytes),
            State::Answering if self.translator.is_complete() || self.translator.awaits_searches() => Some(last_bytes),
            State::Answering if self.received > 0 => Some((timeouts.idle, "timeouts.idle")),
            State::Answering | State::AwaitingHeader => Some((timeouts.first_byte, "timeouts.first_byte")),
            State::Preparing | State::Done | State::Failed(_) => None,
        }
    }
}
