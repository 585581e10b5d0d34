//! Holds callers and their teams to their limits, through the store if there is one.

use tolmach_filters::{Error, ErrorKind, Protocol};

use super::{Gateway, Snapshot};
use crate::access::{Caller, Team};
use crate::accounting::store::earlier_spend;
use crate::accounting::{Allowance, Claim, Hold, Moment, Peers, Refused, Standing};

impl Gateway {
    /// Refuses a caller with nothing left, before they can cause any work.
    pub fn require_room(&self, caller: &Caller, protocol: Protocol) -> Result<(), Error> {
        let (Some(key), accounts) = (&caller.key, &self.shared.accounts) else { return Ok(()) };
        if !accounts.has_room_for(&key.name) {
            let message = "the proxy's store has yet to save the spend of too many people; try again shortly";
            return Err(Error::new(ErrorKind::Overloaded, message).with_retry_after(std::time::Duration::from_secs(1)));
        }
        let mut now = None;
        let check =
            |(account, allowance)| accounts.get(account).check_used(allowance, *now.get_or_insert_with(Moment::now));
        key.limits().try_for_each(check).map_err(|refused| refuse(refused, caller, protocol))
    }

    pub async fn admit(&self, claim: Claim, caller: &Caller, protocol: Protocol) -> Result<Hold, Error> {
        let decision = match self.store.get() {
            Some(store) => store.admit(claim).await,
            None => claim.decide(Peers::None, Moment::now()),
        };
        decision.map_err(|refused| refuse(refused, caller, protocol))
    }

    /// What is left of an allowance, over all replicas.
    pub async fn standing(&self, account: &str, allowance: &Allowance) -> Standing {
        if allowance.is_unlimited() {
            return Standing::default();
        }
        let account = self.shared.accounts.get(account);
        if let Some(store) = self.store.get() {
            store.consult(account.clone()).await;
        }
        account.standing(allowance, Moment::now())
    }

    /// Tells other replicas at once of what a request has used.
    pub(super) fn announce(&self, caller: &Caller) {
        if let (Some(store), Some(key)) = (self.store.get(), &caller.key) {
            key.limits().for_each(|(account, _)| store.announce(|| self.shared.accounts.get(account)));
        }
    }

    /// A budget that is new to this process counts what the team's members spent before the team had an account.
    pub(super) fn count_earlier_spend(&self, snapshot: &Snapshot, running: Option<&Snapshot>) {
        let has_budget = |team: &&Team| team.allowance.budget.is_some();
        let is_known = |team: &Team| {
            let running = running.filter(|running| running.config.store.is_some());
            running.is_some_and(|running| running.keys.teams().filter(has_budget).any(|old| old.name == team.name))
        };
        let teams = Vec::from_iter(snapshot.keys.teams().filter(has_budget).filter(|team| !is_known(team)));
        let Some(location) = snapshot.config.store.as_ref().filter(|_| !teams.is_empty()) else { return };
        match earlier_spend(location, Moment::now().day) {
            Ok(mut spent) => teams.into_iter().for_each(|team| {
                self.shared.accounts.get(&team.account).count_earlier(spent.remove(&*team.name).unwrap_or_default());
            }),
            Err(error) => log::error!("until a restart, teams' budgets leave out what was spent before: {error}"),
        }
    }
}

fn refuse(refused: Refused, caller: &Caller, protocol: Protocol) -> Error {
    let error = refused.why.error(&caller.key.as_ref().map(|key| key.title(refused.by_team)).unwrap_or_default());
    // Some SDKs retry any 429. Responses keeps OpenAI's own status, which is the one that Codex knows.
    if error.kind() == ErrorKind::QuotaSpent && protocol != Protocol::Responses {
        return error.with_status(402);
    }
    error
}
