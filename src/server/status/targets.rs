//! Routes, their pools, and each target's health.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Instant;

use serde_json::{Value, json};
use tolmach_filters::ErrorKind;

use super::query::Query;
use crate::attempts::{Outcome, Shared};
use crate::routing::{Asker, Router, WrittenRoute, WrittenTarget};
use crate::telemetry::board::{Failure, Health, TargetView, bounded};

const USUAL_ROWS: usize = 12;

pub struct Targets {
    /// The worst first. Only those that have been used in the last hour.
    pub used: Vec<TargetView>,
    /// The providers that have answered in that time.
    answering: HashSet<String>,
    routes: Vec<WrittenRoute>,
}

impl Targets {
    pub fn new(mut used: Vec<TargetView>, router: &Router) -> Self {
        let answering = used.iter().filter(|target| target.hour.answered > 0);
        let answering = HashSet::from_iter(answering.map(|target| provider_of(target).to_owned()));
        used.sort_by_cached_key(|it| {
            let by_use = (!it.is_configured, Reverse(it.hour.amounts.requests), it.label.clone());
            (is_mistyped(it, &answering), it.health, by_use)
        });
        Self { used, answering, routes: router.outline() }
    }

    /// The worst first.
    pub fn unwell(&self) -> Vec<&TargetView> {
        Vec::from_iter(self.used.iter().filter(|it| it.health < Health::Healthy && !is_mistyped(it, &self.answering)))
    }

    pub fn list(&self, shared: &Shared, query: &Query, now: Instant) -> Value {
        let loads = shared.queue.standing(now);
        query.list("targets", USUAL_ROWS, &self.used, |target| {
            let load = loads.iter().find(|load| *load.destination.label == *target.label);
            let failure = target.last_failure.as_ref().map(|failure| {
                let seconds_ago = now.saturating_duration_since(failure.at).as_secs();
                json!({"seconds_ago": seconds_ago, "reason": reason(failure), "request": failure.request.as_str()})
            });
            let mut row = json!(target.hour);
            row["name"] = json!(bounded(&target.label));
            row["health"] = json!(target.health);
            row["is_cooling"] = json!(shared.health.is_cooling(&target.label, &Asker::default(), now));
            row["last_failure"] = json!(failure);
            row["load"] =
                json!(load.map(|it| json!({"under_way": it.under_way, "waiting": it.waiting, "limit": it.limit})));
            row
        })
    }

    pub fn routes(&self, query: &Query) -> Value {
        let mut routes = Vec::from_iter(&self.routes);
        routes.sort_by_cached_key(|route| !route.to.iter().flatten().any(|target| self.is_failing(target)));
        query.list("routes", USUAL_ROWS, &routes, |route| {
            let stand_ins = self.stand_ins(route);
            let member = |target: &WrittenTarget, is_pooled: bool| {
                json!({
                    "name": target.name,
                    "health": self.health(target),
                    "weight": is_pooled.then_some(target.weight),
                    "is_standing_in": stand_ins.iter().any(|other| std::ptr::eq(*other, target)),
                })
            };
            let entry = |pool: &Vec<_>| Vec::from_iter(pool.iter().map(|target| member(target, pool.len() > 1)));
            json!({"names": route.names, "to": Vec::from_iter(route.to.iter().map(entry))})
        })
    }

    /// The names of the targets that answer in place of this one. `None` if some route has nothing left but it.
    pub fn cover_for(&self, label: &str) -> Option<Vec<&str>> {
        let mut names = Vec::new();
        for route in self.routes.iter().filter(|route| route.to.iter().flatten().any(|target| target.covers(label))) {
            let serving = route.to.iter().find(|pool| !pool.iter().all(|target| self.is_failing(target)))?;
            let others = serving.iter().filter(|target| !self.is_failing(target) && !target.covers(label));
            names.extend(others.map(|target| target.name.as_str()));
        }
        names.sort_unstable();
        names.dedup();
        Some(names).filter(|names| !names.is_empty())
    }

    /// The first of a route's targets that are not failing, if any before them or in their pool is.
    fn stand_ins<'r>(&self, route: &'r WrittenRoute) -> Vec<&'r WrittenTarget> {
        let works = |target: &&WrittenTarget| !self.is_failing(target);
        let is_needed = route.to.first().is_some_and(|pool| !pool.iter().all(|target| works(&target)));
        let mut working = route.to.iter().map(|pool| Vec::from_iter(pool.iter().filter(works)));
        working.find(|pool| is_needed && !pool.is_empty()).unwrap_or_default()
    }

    fn is_failing(&self, target: &WrittenTarget) -> bool {
        self.health(target) == Health::Failing
    }

    /// For `provider/*`, that of its best model, since a client may have mistyped the others.
    fn health(&self, target: &WrittenTarget) -> Health {
        let models = self.used.iter().filter(|used| target.covers(&used.label)).map(|used| used.health);
        models.filter(|health| *health != Health::Idle).max().unwrap_or(Health::Idle)
    }
}

fn provider_of(target: &TargetView) -> &str {
    target.label.split('/').next().unwrap_or_default()
}

/// A client has named a model that a working provider lacks, which is nothing for the operator to mend.
fn is_mistyped(target: &TargetView, answering: &HashSet<String>) -> bool {
    let is_missing = target.last_failure.as_ref().is_some_and(|it| it.outcome == Outcome::Failed(ErrorKind::NotFound));
    is_missing && !target.is_configured && target.hour.answered == 0 && answering.contains(provider_of(target))
}

pub fn reason(failure: &Failure) -> String {
    match (&failure.reason, failure.outcome) {
        (_, Outcome::Cancelled) => {
            format!("no answer in {} s, and then the client gave up", failure.duration.as_secs())
        }
        (Some(reason), _) if !reason.to_string().is_empty() => reason.to_string(),
        (_, outcome) => outcome.name().to_owned(),
    }
}
