//! Resolves a name by the routes, `--model` and the built-in rules.

use std::sync::Arc;

use hashlink::LruCache;
use parking_lot::Mutex;
use tolmach_filters::{Error, ErrorKind, ModelMap, ModelTable, Protocol, without_window_suffix};

use super::{
    builtin,
    lessons::Lessons,
    offers::Offers,
    pool,
    target::{Choice, Route},
};
use crate::config::file::RouteEntry;
use crate::config::{Problem, nearest};
use crate::providers::{Destination, ECHO, Member, Provider, Providers};

/// Bedrock's limit on an ARN, the longest kind of name.
const LONGEST_NAME: usize = 2048;
const CACHED_NAMES: usize = 1024;

pub struct Router {
    pub providers: Providers,
    pub(super) table: ModelTable,
    /// Each pattern and its targets, as in the file.
    pub(super) written: Vec<(String, Vec<Choice>)>,
    /// Indexes into `written`.
    pub(super) routes: ModelMap<usize>,
    /// What `--model` resolves to.
    pub(super) fallback: Option<Vec<Choice>>,
    routes_only: bool,
    /// A Chat client can get another upstream form than the rest.
    for_chat: Mutex<LruCache<String, Route>>,
    for_others: Mutex<LruCache<String, Route>>,
    pub(super) offers: Offers,
    pub lessons: Lessons,
}

impl Router {
    pub fn new(
        providers: Providers,
        table: ModelTable,
        routes: &[RouteEntry],
        fallback: Option<&str>,
        routes_only: bool,
    ) -> Result<Self, Problem> {
        let mut router = Self {
            providers,
            table,
            written: Vec::new(),
            routes: ModelMap::default(),
            fallback: None,
            routes_only: false,
            for_chat: LruCache::new(CACHED_NAMES).into(),
            for_others: LruCache::new(CACHED_NAMES).into(),
            offers: Offers::default(),
            lessons: Lessons::default(),
        };
        for (index, route) in routes.iter().enumerate() {
            router.add(route).map_err(|problem| problem.within(&format!("routes[{index}]")))?;
        }
        if let Some(name) = fallback {
            let choices = router.fixed_choices(name.trim());
            router.fallback = Some(choices.map_err(|error| Problem::outside("--model", error.message()))?);
        }
        router.routes_only = routes_only;
        Ok(router)
    }

    pub fn resolve(&self, name: &str, client: Protocol) -> Result<Route, Error> {
        let cache = if client == Protocol::Chat { &self.for_chat } else { &self.for_others };
        if let Some(route) = cache.lock().get(name) {
            return Ok(route.clone());
        }
        if name.len() > LONGEST_NAME {
            let message = format!("the model name is longer than {LONGEST_NAME} bytes");
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        let route = self.resolve_anew(name.trim(), client)?;
        cache.lock().insert(name.to_owned(), route.clone());
        Ok(route)
    }

    pub(super) fn resolve_anew(&self, name: &str, client: Protocol) -> Result<Route, Error> {
        self.route(&self.choices(name)?, name, client).map_err(|error| self.with_vendor_hint(error, name))
    }

    /// With no key for its vendor, a name goes to AWS, which the user may never have meant to use.
    fn with_vendor_hint(&self, error: Error, name: &str) -> Error {
        match builtin::missing_vendor_key(name, &self.providers, &self.table) {
            Some(variable) if error.kind() == ErrorKind::Credentials && self.explicit_choices(name).is_none() => {
                error.with_note(&format!("(or set {variable}, to call the model's own vendor)"))
            }
            _ => error,
        }
    }

    /// For a name in the config, which neither `--model` nor `unknown_models` applies to.
    pub fn operators_route(&mut self, name: &str) -> Result<Route, Error> {
        let for_clients = (self.fallback.take(), std::mem::take(&mut self.routes_only));
        let choices = self.fixed_choices(name);
        (self.fallback, self.routes_only) = for_clients;
        self.route(&choices?, name, Protocol::Messages)
    }

    /// The targets that the routes and `--model` name in full.
    pub fn written_targets(&self) -> impl Iterator<Item = Destination> {
        let choices = self.written.iter().map(|(_, choices)| choices).chain(&self.fallback).flatten();
        choices.filter_map(|choice| choice.destination("", Protocol::Chat, &self.table).ok())
    }

    pub fn providers(&self) -> impl Iterator<Item = &Provider> {
        self.providers.iter().chain(self.providers.implied_by_keys()).map(|provider| &**provider)
    }

    pub fn is_routes_only(&self) -> bool {
        self.routes_only
    }

    /// Each route's pattern and targets, for people to read.
    pub fn written(&self) -> impl Iterator<Item = (&str, Vec<String>)> {
        self.written.iter().map(|(pattern, choices)| {
            let entries = choices.chunk_by(Choice::shares_pool_with);
            (pattern.as_str(), entries.map(describe).collect())
        })
    }

    /// Why a glob on targets can match none, if it spells out a provider that does not exist.
    pub fn unknown_provider_in(&self, glob: &str) -> Option<String> {
        let (provider, _) = glob.split_once('/')?;
        let is_implied =
            builtin::by_prefix(glob, &self.providers).is_some_and(|choice| choice.provider.name() == provider);
        let is_unknown =
            !is_glob(provider) && !provider.eq_ignore_ascii_case(ECHO) && !is_implied && self.qualified(glob).is_none();
        is_unknown.then(|| self.no_such_provider(glob))
    }

    /// The order of resolution, short of the built-in rules.
    fn explicit_choices(&self, name: &str) -> Option<Vec<Choice>> {
        let of_route = |index: &usize| self.written[*index].1.clone();
        let plain_name = without_window_suffix(name);
        (self.routes.exact(name).or_else(|| self.routes.exact(plain_name)).map(of_route))
            .or_else(|| is_echo(name).then(|| vec![self.echo()]))
            .or_else(|| self.qualified(name).filter(|_| !self.routes_only).map(|choice| vec![choice]))
            .or_else(|| self.routes.first_glob(name).or_else(|| self.routes.first_glob(plain_name)).map(of_route))
            .or_else(|| self.fallback.clone())
    }

    pub(super) fn choices(&self, name: &str) -> Result<Vec<Choice>, Error> {
        match self.explicit_choices(name) {
            Some(choices) => Ok(choices),
            None if self.routes_only => Err(self.not_found(name, "this proxy serves its configured routes only")),
            None => match builtin::choose(name, &self.providers, &self.table) {
                // The last rule takes any name, and so would take a misspelt provider's.
                Ok(choice) if choice.is_no_bedrock_id(&self.table) => Err(self.no_such_provider(name)),
                chosen => chosen.map(|choice| vec![choice]),
            }
            .map_err(|why| self.not_found(name, &builtin::missing_provider(name, &self.providers).unwrap_or(why))),
        }
    }

    /// A target that cannot serve this name is left out, unless none can.
    fn route(&self, choices: &[Choice], name: &str, client: Protocol) -> Result<Route, Error> {
        let mut first_error = None;
        let usable = choices.iter().filter_map(|choice| match choice.destination(name, client, &self.table) {
            Ok(destination) => Some(Arc::new(destination)),
            Err(error) => {
                first_error.get_or_insert(error);
                None
            }
        });
        let route: Route = usable.collect();
        match first_error {
            Some(error) if route.is_empty() => Err(error),
            _ => Ok(route),
        }
    }

    /// The choices for a name that the operator gave, tied to that name and checked.
    fn fixed_choices(&self, name: &str) -> Result<Vec<Choice>, Error> {
        let fix = |choice: Choice| Choice { model: choice.model.or(Some(name.to_owned())), configured: true, ..choice };
        let choices: Vec<_> = self.choices(name)?.into_iter().map(fix).collect();
        self.route(&choices, name, Protocol::Chat).map_err(|error| self.with_vendor_hint(error, name))?;
        Ok(choices)
    }

    fn add(&mut self, route: &RouteEntry) -> Result<(), Problem> {
        let mut choices = Vec::new();
        for (index, entry) in route.to.entries().into_iter().enumerate() {
            choices.extend(self.written_entry(index, entry).map_err(|why| Problem::at(format!("to[{index}]"), why))?);
        }
        if choices.is_empty() {
            return Err(Problem::at("to", r#"needs at least one target, such as "provider/model""#));
        }
        choices.iter_mut().for_each(|choice| choice.next_if_too_long = route.next_if_too_long);
        let patterns = route.names.as_slice();
        if patterns.is_empty() || patterns.iter().any(String::is_empty) {
            return Err(Problem::at("match", r#"needs a model name or a glob, such as "*sonnet*""#));
        }
        for pattern in patterns {
            if self.written.iter().any(|(earlier, _)| earlier.to_lowercase() == pattern.to_lowercase()) {
                let why = format!("an earlier route already matches `{pattern}`; list fall-backs in that route's `to`");
                return Err(Problem::at("match", why));
            }
            self.routes.insert(pattern, self.written.len());
            self.written.push((pattern.clone(), choices.clone()));
        }
        Ok(())
    }

    /// One target, or the members of a pool.
    fn written_entry(&self, index: usize, targets: &[String]) -> Result<Vec<Choice>, String> {
        let mut choices: Vec<Choice> = Vec::new();
        for text in targets {
            let mut choice = self.written_choice(text)?;
            let seed = pool::seed(&choice.to_string());
            if choices.iter().filter_map(|earlier| earlier.member).any(|earlier| earlier.seed == seed) {
                return Err(format!("`{text}` is in this pool twice; for a larger share, set its provider's `weight`"));
            }
            choice.member = (targets.len() > 1).then_some(Member { pool: index, seed });
            choices.push(choice);
        }
        if choices.is_empty() {
            return Err(r#"a pool needs targets, such as ["east/model", "west/model"]"#.into());
        }
        Ok(choices)
    }

    fn written_choice(&self, text: &str) -> Result<Choice, String> {
        if is_echo(text) {
            return Ok(self.echo());
        }
        let choice = self.qualified(text).or_else(|| builtin::by_prefix(text, &self.providers));
        let choice = choice.ok_or_else(|| self.no_such_provider(text))?;
        match choice.model.as_deref() {
            Some("*") => Ok(Choice { model: None, ..choice }),
            Some(model) if is_glob(model) => {
                Err("a target is one model, or `*` alone to keep the client's name".into())
            }
            _ => match choice.destination("", Protocol::Chat, &self.table) {
                Ok(_) => Ok(Choice { configured: true, ..choice }),
                Err(error) => Err(error.message().to_owned()),
            },
        }
    }

    /// `provider/model`, where the provider exists.
    fn qualified(&self, name: &str) -> Option<Choice> {
        let (provider, model) = name.split_once('/')?;
        Some(Choice::new(self.providers.named(provider.trim())?, model.trim()))
    }

    fn echo(&self) -> Choice {
        Choice { configured: true, ..Choice::new(self.providers.echo(), ECHO) }
    }

    fn no_such_provider(&self, text: &str) -> String {
        let names: Vec<_> = self.providers().map(Provider::name).collect();
        let Some((provider, _)) = text.split_once('/') else {
            return format!("write `provider/{text}`, where the provider is one of {}", names.join(", "));
        };
        if let Some(why) = builtin::missing_provider(text, &self.providers) {
            return why;
        }
        if let Some(why) = self.providers.obstacle_to(provider) {
            return format!("there is no provider `{provider}` ({why})");
        }
        match nearest(provider, self.providers.all().map(|provider| self.prefix_for(provider))) {
            Some(name) => format!("there is no provider `{provider}`; did you mean `{name}`?"),
            None => {
                format!("there is no provider `{provider}`; the providers are {}", names.join(", "))
            }
        }
    }

    /// A cloud's provider that the config does not name is reached by LiteLLM's prefix alone.
    fn prefix_for<'p>(&self, provider: &'p Provider) -> &'p str {
        let prefix = builtin::prefix_of(provider).filter(|_| self.providers.named(provider.name()).is_none());
        prefix.map_or(provider.name(), |prefix| prefix.trim_end_matches('/'))
    }

    fn not_found(&self, name: &str, why: &str) -> Error {
        let message = format!("model `{name}` has no route (GET /v1/models lists the names): {why}");
        Error::new(ErrorKind::NotFound, message)
    }
}

fn describe(entry: &[Choice]) -> String {
    if let [alone] = entry {
        return alone.to_string();
    }
    let members = Vec::from_iter(entry.iter().map(|member| format!("{member} (weight {})", member.provider.weight)));
    format!("a pool of {}", members.join(" and "))
}

pub(super) fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// Logs and reports call it `echo/echo`, as they name any target.
fn is_echo(name: &str) -> bool {
    name.splitn(2, '/').all(|part| part.eq_ignore_ascii_case(ECHO))
}
