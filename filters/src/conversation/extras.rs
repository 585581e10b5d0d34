//! Members that a reader does not model. A writer of the same protocol forwards them; for any
//! other they are reported, so nothing is lost in silence and no list of dropped fields exists.

use crate::json::{Json, Raw, WriteJson};

#[derive(Debug, Default)]
pub(crate) struct Extras<'a>(Vec<Extra<'a>>);

#[derive(Debug)]
pub(crate) struct Extra<'a> {
    /// The nested object that held it; empty for the outermost.
    pub scope: &'static str,
    pub key: &'a str,
    pub value: Raw<'a>,
    pub weight: Weight,
}

/// What losing an extra would mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weight {
    /// Nothing: a label, or a field whose meaning was read.
    Quiet,
    Reported,
    /// It stands for part of the prompt. The text says what to send instead.
    Essential(&'static str),
}

impl<'a> Extras<'a> {
    /// The members of `object` other than `known`.
    pub fn of(object: Json<'a>, known: &[&str]) -> Self {
        let mut extras = Self::default();
        extras.gather("", object, known);
        extras
    }

    pub fn gather(&mut self, scope: &'static str, object: Json<'a>, known: &[&str]) {
        for (key, value) in object.members().filter(|(key, _)| !known.contains(key)) {
            self.keep(scope, key, value);
        }
    }

    pub fn keep(&mut self, scope: &'static str, key: &'a str, value: Json<'a>) {
        let weight = if value.is_empty() { Weight::Quiet } else { Weight::Reported };
        self.0.push(Extra { scope, key, value: Raw::Given(value), weight });
    }

    /// Adds a member of our own, in place of any of the same name.
    pub fn set(&mut self, scope: &'static str, key: &'a str, value: Raw<'a>) {
        self.0.retain(|extra| (extra.scope, extra.key) != (scope, key));
        self.0.push(Extra { scope, key, value, weight: Weight::Quiet });
    }

    pub fn weigh(&mut self, keys: &[&str], weight: Weight) {
        let held = self.0.iter_mut().filter(|extra| extra.weight != Weight::Quiet && keys.contains(&extra.key));
        held.for_each(|extra| extra.weight = weight);
    }

    /// Marks members that hold their default, given as compact JSON.
    pub fn quiet_defaults(&mut self, defaults: &[(&str, &str)]) {
        for extra in &mut self.0 {
            let written = || extra.value.as_str().split_ascii_whitespace().flat_map(str::bytes);
            if defaults.iter().any(|(key, value)| *key == extra.key && written().eq(value.bytes())) {
                extra.weight = Weight::Quiet;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Extra<'a>> {
        self.0.iter()
    }

    /// A member that is not null.
    pub fn get(&self, key: &str) -> Option<&Raw<'a>> {
        self.0.iter().find(|extra| extra.key == key && extra.value.as_str() != "null").map(|extra| &extra.value)
    }

    pub fn take_if(&mut self, mut test: impl FnMut(&Extra<'a>) -> bool) -> Vec<Extra<'a>> {
        self.0.extract_if(.., |extra| test(extra)).collect()
    }

    pub fn take_all(&mut self) -> Vec<Extra<'a>> {
        std::mem::take(&mut self.0)
    }

    /// Removes a member of the outermost object.
    pub fn take(&mut self, key: &str) -> Option<Raw<'a>> {
        self.take_if(|extra| extra.scope.is_empty() && extra.key == key).pop().map(|extra| extra.value)
    }

    pub fn write(&self, scope: &str, out: &mut Vec<u8>) {
        for extra in self.0.iter().filter(|extra| extra.scope == scope) {
            out.key(extra.key).raw(extra.value.as_str());
        }
    }
}
