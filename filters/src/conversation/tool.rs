//! Tool definitions.

use super::{Extras, SearchTool, Ttl};
use crate::json::{Json, Raw, Text};

#[derive(Debug)]
pub(crate) enum Tool<'a> {
    Function(Function<'a>),
    Search(Box<SearchTool<'a>>),
    /// A tool that only the client's own protocol can express. With no `equivalent`, the vendor
    /// defines or runs it.
    Native {
        source: Json<'a>,
        label: &'a str,
        equivalent: Option<Vec<Function<'a>>>,
    },
}

impl<'a> Tool<'a> {
    /// The definition and the label of a tool that is no plain function.
    pub fn as_hosted(&self) -> Option<(Json<'a>, &'a str)> {
        match self {
            Self::Function(_) => None,
            Self::Search(tool) => Some((tool.source, tool.label)),
            Self::Native { source, label, .. } => Some((*source, label)),
        }
    }

    pub fn as_function_mut(&mut self) -> Option<&mut Function<'a>> {
        if let Self::Function(function) = self { Some(function) } else { None }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Function<'a> {
    pub name: Text<'a>,
    pub namespace: Option<Text<'a>>,
    pub description: Option<Text<'a>>,
    pub schema: Option<Schema<'a>>,
    pub strict: Option<bool>,
    pub kind: CallKind,
    pub cache: Option<Ttl>,
    pub extras: Extras<'a>,
}

/// What the client expects a call to look like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CallKind {
    #[default]
    Function,
    /// Takes free text. As a function, that is the one argument `input`.
    Custom,
    /// The client searches its own tools.
    ToolSearch,
}

#[derive(Clone, Debug)]
pub(crate) struct Schema<'a> {
    pub json: Raw<'a>,
    /// In Gemini's subset of OpenAPI, not JSON Schema.
    pub openapi: bool,
}

impl<'a> Schema<'a> {
    pub fn given(json: Json<'a>) -> Result<Self, crate::Error> {
        Ok(Self { json: Raw::Given(json.object()?), openapi: false })
    }

    pub fn fixed(json: &'static str) -> Self {
        Self { json: Raw::Made(json.into()), openapi: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Choice<'a> {
    Auto,
    None,
    Required,
    Named { name: Text<'a>, namespace: Option<Text<'a>> },
}

impl<'a> Choice<'a> {
    pub fn named(name: Text<'a>) -> Self {
        Self::Named { name, namespace: None }
    }
}
