//! Why a request, or one attempt at it, ended without an answer.

use tolmach_filters::{Error, ErrorKind};

#[derive(Clone)]
pub enum Fault {
    /// The provider refused, or its reply was bad. The message may quote the prompt.
    Provider(Error),
    /// The provider could not be reached, or its connection broke or fell silent.
    Transport(Error),
    /// A pooled connection turned out to be dead, which says nothing about the provider.
    DeadConnection(Error),
    /// The proxy itself refuses: no other attempt would help.
    Refused(Error),
    ClientLeft,
}

impl Fault {
    pub fn shutting_down() -> Self {
        Self::Refused(Error::new(ErrorKind::Overloaded, "the proxy is shutting down; send the request again"))
    }

    /// For a connection that failed. `may_have_been_dead` says that it came from the pool, and no reply had begun.
    pub fn of_connection(error: Error, may_have_been_dead: bool) -> Self {
        let was_dead = may_have_been_dead && error.kind() != ErrorKind::Timeout;
        if was_dead { Self::DeadConnection(error) } else { Self::Transport(error) }
    }

    /// What to tell the client, if it is still there.
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Refused(error) => Some(error),
            _ => self.upstream_error(),
        }
    }

    pub fn upstream_error(&self) -> Option<&Error> {
        match self {
            Self::Provider(error) | Self::Transport(error) | Self::DeadConnection(error) => Some(error),
            Self::Refused(_) | Self::ClientLeft => None,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}
