//! What to do after a failed attempt that has sent the client no output.

use std::time::Duration;

use tolmach_filters::{Error, ErrorKind};

use super::Fault;
use crate::config::Retry;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The same request to the same target, after a pause.
    Repeat(Duration),
    /// The same target, with the history's reasoning left out.
    DropReasoning,
    /// The route's next target, if it has one.
    FailOver,
    GiveUp,
}

/// What has been tried on one target, or on the members of pools together.
#[derive(Default)]
pub struct Tries {
    retries: u32,
    reconnected: bool,
    reloaded_credentials: bool,
    pub dropped_reasoning: bool,
}

impl Tries {
    /// Reasoning that the target has refused is still in the history.
    pub fn for_next_round(&self) -> Self {
        Self { dropped_reasoning: self.dropped_reasoning, ..Self::default() }
    }

    /// `spend` takes one retry from the provider's budget, if there is one left.
    pub fn after(&mut self, fault: &Fault, settings: &Retry, spend: impl FnOnce() -> bool) -> Remedy {
        let Some(error) = fault.upstream_error() else { return Remedy::GiveUp };
        if matches!(fault, Fault::DeadConnection(_)) && first_time(&mut self.reconnected) {
            return Remedy::Repeat(Duration::ZERO);
        }
        match error.kind() {
            ErrorKind::BadSignature if first_time(&mut self.dropped_reasoning) => Remedy::DropReasoning,
            ErrorKind::ExpiredCredentials if first_time(&mut self.reloaded_credentials) => {
                Remedy::Repeat(Duration::ZERO)
            }
            // Another account or region may have a larger quota.
            _ if error.exceeds_whole_quota() => Remedy::FailOver,
            kind if !is_targets_fault(kind) => Remedy::GiveUp,
            _ => self.pause(error, settings).filter(|_| spend()).map_or(Remedy::FailOver, Remedy::Repeat),
        }
    }

    /// Counts a retry, and returns the pause before it. `None` if there is to be none.
    pub fn pause(&mut self, error: &Error, settings: &Retry) -> Option<Duration> {
        let asked = error.retry_after().unwrap_or_default();
        // After a time-out the model may still be working on the first copy, and a fetch of credentials can take half
        // a minute. Either way, the client has waited long enough.
        let was_slow = matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Credentials);
        if was_slow || !error.is_retryable() || self.retries >= settings.retries || asked > settings.max_wait {
            return None;
        }
        let ceiling = settings.backoff.saturating_mul(2u32.saturating_pow(self.retries)).min(settings.max_wait);
        self.retries += 1;
        Some(ceiling.mul_f64(0.5 + fastrand::f64() / 2.0).max(asked))
    }
}

/// Another target might succeed where this one failed: the request itself is not to blame.
pub fn is_targets_fault(kind: ErrorKind) -> bool {
    !matches!(
        kind,
        ErrorKind::InvalidRequest
            | ErrorKind::ContextOverflow
            | ErrorKind::BadSignature
            | ErrorKind::TooLarge
            | ErrorKind::Policy
    )
}

fn first_time(done: &mut bool) -> bool {
    !std::mem::replace(done, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Remedy = Remedy::Repeat(Duration::ZERO);

    fn error(kind: ErrorKind) -> Error {
        Error::new(kind, "failed")
    }

    fn steps<const N: usize>(fault: Fault) -> [Remedy; N] {
        let mut tries = Tries::default();
        std::array::from_fn(|_| tries.after(&fault, &Retry::default(), || true))
    }

    #[test]
    fn backs_off_twice_and_then_fails_over() {
        let [Remedy::Repeat(first), Remedy::Repeat(second), Remedy::FailOver] =
            steps(Fault::Provider(error(ErrorKind::Overloaded)))
        else {
            panic!("expected two retries")
        };
        assert!((100..=200).contains(&first.as_millis()) && (200..=400).contains(&second.as_millis()));
    }

    #[test]
    fn obeys_a_short_retry_after_and_leaves_on_a_long_one() {
        let throttled =
            |seconds| Fault::Provider(error(ErrorKind::RateLimited).with_retry_after(Duration::from_secs(seconds)));
        assert_eq!(steps(throttled(2)), [Remedy::Repeat(Duration::from_secs(2))]);
        assert_eq!(steps(throttled(3)), [Remedy::FailOver]);
    }

    #[test]
    fn single_retries_happen_once() {
        assert_eq!(steps(Fault::Provider(error(ErrorKind::BadSignature))), [Remedy::DropReasoning, Remedy::GiveUp]);
        assert_eq!(steps(Fault::Provider(error(ErrorKind::ExpiredCredentials))), [NOW, Remedy::FailOver]);
    }

    #[test]
    fn a_spent_budget_stops_retries_but_not_reconnecting() {
        let (mut tries, dead) = (Tries::default(), Fault::DeadConnection(error(ErrorKind::Upstream)));
        assert_eq!([(); 2].map(|()| tries.after(&dead, &Retry::default(), || false)), [NOW, Remedy::FailOver]);
    }

    #[test]
    fn never_repeats_what_cannot_get_better() {
        assert_eq!(steps(Fault::Transport(error(ErrorKind::Timeout))), [Remedy::FailOver]);
        assert_eq!(steps(Fault::Provider(error(ErrorKind::QuotaSpent))), [Remedy::FailOver]);
        assert_eq!(steps(Fault::Provider(error(ErrorKind::ContextOverflow))), [Remedy::GiveUp]);
        assert_eq!(steps(Fault::Refused(error(ErrorKind::Overloaded))), [Remedy::GiveUp]);
        assert_eq!(steps(Fault::ClientLeft), [Remedy::GiveUp]);
    }
}
