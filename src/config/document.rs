//! The text of the config file: parsing it, and finding the line and key of a fault.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::error::{ConfigError, Problem};
use super::inputs::read_text;
use super::wording::reword;

/// The default is the empty document, which stands for having no file.
#[derive(Default)]
pub struct Document {
    path: PathBuf,
    text: String,
}

/// A key, written out in full, and where its last name and its value stand in the text.
struct Entry {
    key: String,
    name: Range<usize>,
    value: Range<usize>,
}

impl Document {
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, text }
    }

    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let unusable = |message| ConfigError { place: None, key: String::new(), message };
        let text = read_text(path).map_err(unusable)?;
        // A file in the middle of being rewritten must not swap a guardrail or a key for the defaults.
        if text.trim().is_empty() {
            let fix = "to run on the defaults, give no config file";
            return Err(unusable(format!("{} is empty; {fix}", path.display())));
        }
        Ok(Self { path: path.to_owned(), text })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        let mut table = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        table.get_mut().iter_mut().for_each(|(_, value)| trim_strings(value.get_mut()));
        T::deserialize(Deserializer::from(table)).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let entries = self.entries();
            let innermost = (entries.iter().rfind(|entry| entry.name.contains(&offset)))
                .or_else(|| entries.iter().rfind(|entry| entry.value.contains(&offset)));
            let key = innermost.map(|entry| entry.key.clone()).unwrap_or_default();
            ConfigError { place: Some(self.place(offset)), message: reword(error.message(), &key), key }
        })
    }

    /// Gives a problem the line of its key or, if that key is absent, of the table that lacks it.
    pub fn locate(&self, problem: Problem) -> ConfigError {
        let holds = |entry: &Entry| {
            problem.key.strip_prefix(&entry.key).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let place = self.entries().into_iter().rfind(holds).map(|entry| self.place(entry.name.start));
        ConfigError { place, key: problem.key, message: problem.message }
    }

    fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let place = self.place(error.span().map_or(0, |span| span.start));
        let line = self.text.lines().nth(place.1 - 1).unwrap_or_default();
        let is_key = |word: &&str| word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let key = line.split_once('=').map(|(key, _)| key.trim()).filter(is_key).unwrap_or_default();
        let fix = if line.contains(['“', '”', '‘', '’']) {
            "; replace the curly quotes with straight ones"
        } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            "; replace the no-break space with a plain one"
        } else if line.starts_with("```") {
            "; remove the Markdown fence"
        } else {
            ""
        };
        ConfigError { place: Some(place), key: key.to_owned(), message: format!("{}{fix}", error.message()) }
    }

    fn place(&self, offset: usize) -> (PathBuf, usize) {
        (self.path.clone(), 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count())
    }

    /// Every key of the document, each table before what it holds.
    fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        list_table(DeTable::parse_recoverable(&self.text).0.get_ref(), "", &mut entries);
        entries
    }
}

fn list_table(table: &DeTable, prefix: &str, entries: &mut Vec<Entry>) {
    for (name, value) in table {
        list_value(format!("{prefix}{}", name.get_ref()), name.span(), value, entries);
    }
}

fn list_value(key: String, name: Range<usize>, value: &Spanned<DeValue>, entries: &mut Vec<Entry>) {
    entries.push(Entry { key: key.clone(), name, value: value.span() });
    match value.get_ref() {
        DeValue::Table(table) => list_table(table, &format!("{key}."), entries),
        DeValue::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                list_value(format!("{key}[{index}]"), item.span(), item, entries);
            }
        }
        _ => {}
    }
}

/// No value of ours starts or ends with a space, and pasted ones often do.
fn trim_strings(value: &mut DeValue) {
    match value {
        DeValue::String(text) => *text = text.trim().to_owned().into(),
        DeValue::Array(items) => items.iter_mut().for_each(|item| trim_strings(item.get_mut())),
        DeValue::Table(table) => table.iter_mut().for_each(|(_, item)| trim_strings(item.get_mut())),
        _ => {}
    }
}
