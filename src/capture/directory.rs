//! Private files under a size cap.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// No file with another ending is ever counted or deleted.
const ENDING: &str = ".capture.json";
/// Other replicas may write here too, and people delete what they have read.
const LISTING_LASTS: Duration = Duration::from_secs(10);
/// What even the smallest file takes of a disk.
const BLOCK: u64 = 4096;

pub struct Directory {
    path: PathBuf,
    /// With their sizes. A name starts with its time, so the oldest is first.
    files: BTreeMap<String, u64>,
    size: u64,
    listed: Option<Instant>,
}

impl Directory {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), files: BTreeMap::new(), size: 0, listed: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&mut self, stem: &str, content: &[u8], max_size: u64) -> io::Result<()> {
        let (name, size) = (format!("{stem}{ENDING}"), (content.len() as u64).next_multiple_of(BLOCK));
        if size > max_size {
            return Err(io::Error::other(format!("a capture of {size} bytes is larger than `capture.max_size`")));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        if self.listed.is_none_or(|listed| listed.elapsed() > LISTING_LASTS) {
            self.list()?;
        }
        self.shrink_to(max_size - size)?;

        // Under another name until it is whole, so that nobody reads half of it.
        let draft = self.path.join(format!(".{name}"));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        let written = file.write_all(content).and_then(|()| fs::rename(&draft, self.path.join(&name)));
        written.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        self.files.insert(name, size);
        self.size += size;
        Ok(())
    }

    fn list(&mut self) -> io::Result<()> {
        let capture = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok().filter(|name| name.ends_with(ENDING))?;
            Some((name, entry.metadata().ok().filter(fs::Metadata::is_file)?.len().next_multiple_of(BLOCK)))
        };
        self.files = fs::read_dir(&self.path)?.flatten().filter_map(capture).collect();
        self.size = self.files.values().sum();
        self.listed = Some(Instant::now());
        Ok(())
    }

    fn shrink_to(&mut self, size: u64) -> io::Result<()> {
        while self.size > size
            && let Some(oldest) = self.files.first_entry()
        {
            match fs::remove_file(self.path.join(oldest.key())) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => self.size -= oldest.remove(),
            }
        }
        Ok(())
    }
}
