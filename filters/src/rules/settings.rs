//! How a layer's value meets the one beneath it, and the macro that declares each rule once.

use std::collections::BTreeMap;

use super::Globs;
use super::values::*;
use crate::Api;
use crate::conversation::Effort;

pub(super) trait Layer: Clone {
    /// For a key of the rule itself.
    fn set(&mut self, value: &Self) {
        self.clone_from(value);
    }

    /// For a key under `add`, which lengthens a list.
    fn add(&mut self, value: &Self) {
        self.set(value);
    }
}

macro_rules! replaced {
    ($($type:ty),+) => { $(impl Layer for $type {})+ };
}

replaced!(bool, u32, f64, String, [u32; 2], [String; 2], Api, Effort, Vendor, Sampling, DefaultCap, TextFiles);
replaced!(
    DocumentNames,
    Strictness,
    ReasoningControl,
    ReasoningField,
    BedrockOptions,
    EmbeddingsApi,
    ImagesApi,
    RerankApi
);

impl<T: Clone> Layer for Vec<T> {
    fn add(&mut self, value: &Self) {
        self.extend_from_slice(value);
    }
}

impl Layer for Globs {
    fn add(&mut self, value: &Self) {
        self.extend(value);
    }
}

impl Layer for BTreeMap<String, String> {
    fn add(&mut self, value: &Self) {
        self.extend(value.clone());
    }
}

impl<T: Layer> Layer for Option<T> {
    fn add(&mut self, value: &Self) {
        match (self, value) {
            (Some(old), Some(more)) => old.add(more),
            (old, value) => old.set(value),
        }
    }
}

/// One layer's fields never take away another's, unless it sets an empty table.
impl Layer for Body {
    fn set(&mut self, value: &Self) {
        if value.0.is_empty() { self.0.clear() } else { self.0.extend_from_slice(&value.0) }
    }
}

/// Declares `Rules`, the resolved value, and `Setting`, one key of a rule with its value.
macro_rules! rules {
    ($($(#[doc = $doc:literal])+ $name:ident: $type:ty = $default:expr,)+) => {
        /// What one model takes at one service.
        #[derive(Clone, Debug)]
        pub(crate) struct Rules {
            $($(#[doc = $doc])+ pub $name: $type,)+
        }

        impl Default for Rules {
            fn default() -> Self {
                Self { $($name: $default,)+ }
            }
        }

        #[derive(Clone, Debug)]
        #[allow(non_camel_case_types)]
        pub(super) enum Setting {
            $($name($type),)+
        }

        /// A key of a rule: one that says where it applies, or a setting's.
        #[derive(Clone, Copy, serde::Deserialize)]
        #[serde(field_identifier)]
        #[allow(non_camel_case_types)]
        pub(super) enum Key {
            r#match, except, on, when, like, add,
            $($name,)+
        }

        /// Reads the value of this key.
        impl<'de> serde::de::DeserializeSeed<'de> for Key {
            type Value = Setting;

            fn deserialize<D: serde::Deserializer<'de>>(self, deserializer: D) -> Result<Setting, D::Error> {
                let setting = match self {
                    $(Self::$name => Setting::$name(Read::read(deserializer)?),)+
                    _ => return Err(serde::de::Error::custom("this key belongs to the rule itself; move it there")),
                };
                setting.checked().map_err(serde::de::Error::custom)
            }
        }

        impl Setting {
            pub(super) fn apply(&self, rules: &mut Rules, adds: bool) {
                match self {
                    $(Self::$name(value) if adds => Layer::add(&mut rules.$name, value),
                    Self::$name(value) => Layer::set(&mut rules.$name, value),)+
                }
            }
        }

        /// Settings, each of which overrides the layers beneath.
        #[cfg(feature = "schemars")]
        #[derive(schemars::JsonSchema)]
        #[schemars(rename = "Settings", default = "Rules::default")]
        #[allow(dead_code)]
        pub(super) struct SettingsSchema {
            $($(#[doc = $doc])+ $name: Option<$type>,)+
        }
    };
}

pub(super) use rules;
