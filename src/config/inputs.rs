//! The variables and files that a config refers to.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Environment, Secret, SecretSource};

/// Each file's identity, size and time of change; `None` while it is missing.
#[derive(Clone, Default, PartialEq)]
pub struct Stamps(BTreeMap<PathBuf, Option<(u64, u64, i64, i64)>>);

impl Stamps {
    /// Call it before the file is read, so that a change meanwhile is not missed.
    pub(super) fn add(&mut self, path: &Path) {
        let stamp = |file: std::fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        self.0.entry(path.to_owned()).or_insert_with(|| path.metadata().ok().map(stamp));
    }

    /// The same files, as they are now.
    pub fn renewed(&self) -> Self {
        let mut stamps = Self::default();
        self.paths().for_each(|path| stamps.add(path));
        stamps
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }
}

/// Remembers the files that it reads, so that they can be watched.
pub struct Inputs {
    pub environment: Environment,
    /// Nothing will be sent, so secrets are not read.
    pub offline: bool,
    directory: PathBuf,
    pub files: Stamps,
}

impl Inputs {
    pub(super) fn new(environment: Environment, directory: &Path, offline: bool) -> Self {
        Self { environment, offline, directory: directory.to_owned(), files: Stamps::default() }
    }

    pub fn secret(&mut self, source: &SecretSource) -> Result<Secret, String> {
        if self.offline {
            return Ok(Secret::new("unread"));
        }
        let text = match source {
            SecretSource::Env(name) => self.environment.get(name).ok_or_else(|| unset(name))?.to_owned(),
            SecretSource::File(path) => self.read(path)?.trim().to_owned(),
        };
        if text.is_empty() {
            return Err(format!("{source} is empty"));
        }
        if !text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            return Err(format!("{source} must hold one line of plain ASCII: the secret and nothing else"));
        }
        Ok(Secret::new(text))
    }

    pub fn read(&mut self, path: &Path) -> Result<String, String> {
        let path = self.path(path);
        self.files.add(&path);
        read_text(&path)
    }

    /// A path as the config means it: from the home directory after `~/`, else from the config's own.
    pub fn path(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.environment.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => self.directory.join(path),
        }
    }
}

/// A file's UTF-8 text, without a byte-order mark.
pub fn read_text(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let text = str::from_utf8(&bytes).map_err(|_| format!("{} is not UTF-8 text; save it as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn unset(name: &str) -> String {
    // Anything else may be the secret itself, put here by mistake.
    if name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_') {
        format!("the variable {name} is not set, or is empty; export it before starting")
    } else {
        "no variable of that name is set; `env` takes a variable's name, such as OPENAI_API_KEY".to_owned()
    }
}
