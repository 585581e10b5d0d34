//! Reads a setting's value. Fixed words may be in any letter case, as elsewhere in the config.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error as _, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use super::Globs;
use super::values::*;
use crate::Api;
use crate::conversation::{Effort, MediaKind};

pub(super) trait Read: DeserializeOwned {
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

macro_rules! as_written {
    ($($type:ty),+) => { $(impl Read for $type {})+ };
}

macro_rules! in_any_case {
    ($($type:ty),+) => {$(
        impl Read for $type {
            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let word = String::deserialize(deserializer)?.trim().to_ascii_lowercase();
                Self::deserialize(word.into_deserializer())
            }
        }
    )+};
}

as_written!(bool, u32, f64, String, BTreeMap<String, String>, Globs, Body, Edit);
in_any_case!(Api, Effort, MediaKind, Vendor, ThinkingKind, Sampling, DefaultCap, TextFiles, DocumentNames);
in_any_case!(Strictness, SchemaFix, ReasoningControl, ReasoningField, BedrockOptions, EmbeddingsApi);
in_any_case!(ImagesApi, RerankApi);

/// Lets serde's own lists and options call [`Read`].
struct Inner<T>(T);

impl<'de, T: Read> Deserialize<'de> for Inner<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::read(deserializer).map(Self)
    }
}

impl<T: Read> Read for Vec<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = Vec::<Inner<T>>::deserialize(deserializer)?;
        Ok(items.into_iter().map(|item| item.0).collect())
    }
}

/// As a list, because serde's own arrays let TOML's extra items go unread.
impl<T: Read> Read for [T; 2] {
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = Vec::<T>::read(deserializer)?;
        items.try_into().map_err(|_| D::Error::custom("expected a list of two values"))
    }
}

impl<T: Read> Read for Option<T> {
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Option::<Inner<T>>::deserialize(deserializer)?;
        Ok(value.map(|value| value.0))
    }
}
