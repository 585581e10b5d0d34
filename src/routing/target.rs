//! From a provider and a model's name to the id, region and upstream form that the provider takes.

use std::fmt;
use std::sync::Arc;

use tolmach_filters::{Error, ErrorKind, Host, ModelTable, Protocol, Target};

use crate::config::file::Kind;
use crate::providers::{Destination, ECHO, Member, Provider};

/// Never empty. The first target or pool is preferred, and the rest are fall-backs. A pool's members are neighbours.
pub type Route = Arc<[Arc<Destination>]>;

/// One entry of a route.
#[derive(Clone)]
pub struct Choice {
    pub provider: Arc<Provider>,
    /// None keeps the client's name.
    pub model: Option<String>,
    /// The operator wrote the model's name.
    pub configured: bool,
    pub member: Option<Member>,
    pub next_if_too_long: bool,
}

impl Choice {
    pub fn new(provider: &Arc<Provider>, model: &str) -> Self {
        Self {
            provider: provider.clone(),
            model: Some(model.to_owned()),
            configured: false,
            member: None,
            next_if_too_long: false,
        }
    }

    pub fn pool(&self) -> Option<usize> {
        self.member.map(|member| member.pool)
    }

    pub fn shares_pool_with(&self, other: &Self) -> bool {
        self.pool().is_some() && self.pool() == other.pool()
    }

    /// Of Bedrock's ids, only an ARN has a slash.
    pub fn is_no_bedrock_id(&self, table: &ModelTable) -> bool {
        let has_slash = |target: Target| target.id().contains('/');
        let is_wrong = |name: &str| {
            !name.starts_with("arn:") && Target::named(Host::Bedrock, name, table).spelled().is_ok_and(has_slash)
        };
        self.provider.service.kind() == Some(Kind::Bedrock) && self.model.as_deref().is_some_and(is_wrong)
    }

    pub fn destination(&self, asked: &str, client: Protocol, table: &ModelTable) -> Result<Destination, Error> {
        let Self { provider, configured, .. } = self;
        let name = self.model.as_deref().unwrap_or(asked);
        check_name(name)?;
        let invalid =
            |why: Error| Error::new(ErrorKind::InvalidRequest, format!("provider `{}`: {why}", provider.name()));
        let target = self.target(name, client, table).spelled().map_err(invalid)?;
        check_name(target.id())?;
        let region = provider.service.region_of(&target).map_err(invalid)?;
        let mut destination = Destination::new(provider.clone(), target, region.as_deref(), *configured)?;
        destination.written = (*configured && self.model.is_some()).then(|| self.to_string());
        destination.member = self.member;
        destination.next_if_too_long = self.next_if_too_long;
        Ok(destination)
    }

    fn target(&self, name: &str, client: Protocol, table: &ModelTable) -> Target {
        let service = &self.provider.service;
        let target = service.target(name, client, table);
        let target = target.with_account(self.provider.name()).with_region(service.region().unwrap_or_default());
        self.provider.body.iter().fold(target, |target, body| target.with_body(body.clone()))
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.provider.service.kind() {
            None => formatter.write_str(ECHO),
            Some(_) => write!(formatter, "{}/{}", self.provider.name(), self.model.as_deref().unwrap_or("*")),
        }
    }
}

/// The name goes into a path, a header and a log line, and must stay a name in each.
fn check_name(name: &str) -> Result<(), Error> {
    let why = if name.is_empty() {
        "is empty"
    } else if !name.bytes().all(|byte| (byte.is_ascii_graphic() || byte == b' ') && !b"#?\\%".contains(&byte)) {
        "may hold only printable ASCII, without # ? % or \\"
    } else if name == "." || name.split('/').any(|segment| segment == "..") {
        "may not be a relative path"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidRequest, format!("the model name {why}")))
}
