//! Changes to the meaning of a request or a reply.

use std::fmt;

use super::{Extra, Weight};

const MAX_ENTRIES: usize = 40;
const MAX_FIELD_LENGTH: usize = 64;

/// One change of meaning, such as `top_k=dropped`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Degradation {
    /// The field or feature. It may be a client's own word, cut to 64 characters of
    /// `[A-Za-z0-9_.:-]`.
    pub field: String,
    /// What happened to it: `dropped`, `clamped`, `raised`, `converted`, `emulated`, `replaced`, `moved` or `repaired`.
    pub action: &'static str,
}

/// Each distinct change, in the order found. `Display` gives a valid header value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Degradations(Vec<Degradation>);

impl Degradations {
    /// Whether the meaning is unchanged.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The changes. Past forty, the rest are one entry whose field is `more`.
    pub fn iter(&self) -> std::slice::Iter<'_, Degradation> {
        self.0.iter()
    }

    /// Adds the changes of `other`, such as a reply's to its request's.
    pub fn merge(&mut self, other: &Self) {
        other.iter().for_each(|entry| self.note(&entry.field, entry.action));
    }

    #[cold]
    pub(crate) fn note(&mut self, field: &str, action: &'static str) {
        let safe = |c: char| if c.is_ascii_alphanumeric() || "_.:-".contains(c) { c } else { '_' };
        let mut entry = Degradation { field: field.chars().take(MAX_FIELD_LENGTH).map(safe).collect(), action };
        if self.0.len() >= MAX_ENTRIES && !self.0.contains(&entry) {
            entry = Degradation { field: "more".into(), action: "dropped" };
        }
        if !self.0.contains(&entry) {
            self.0.push(entry);
        }
    }

    pub(crate) fn dropped(&mut self, field: &str) {
        self.note(field, "dropped");
    }

    pub(crate) fn dropped_extras(&mut self, extras: Vec<Extra<'_>>) {
        extras.iter().filter(|extra| extra.weight != Weight::Quiet).for_each(|extra| self.dropped(extra.key));
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&Degradation) -> bool) {
        self.0.retain(keep);
    }

    pub(crate) fn has(&self, field: &str) -> bool {
        self.0.iter().any(|entry| entry.field == field)
    }
}

impl fmt::Display for Degradation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.field, self.action)
    }
}

impl fmt::Display for Degradations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, entry) in self.0.iter().enumerate() {
            write!(f, "{}{entry}", if position == 0 { "" } else { ", " })?;
        }
        Ok(())
    }
}
