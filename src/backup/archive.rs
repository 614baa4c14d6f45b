//! A backup's file: a tar archive that ends with a manifest of its files' hashes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::evidence::chain::Sha;

const MANIFEST: &str = "backup.json";
const FORMAT: u32 = 1;
const MAX_MANIFEST_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    created_at: DateTime<Utc>,
    files: BTreeMap<PathBuf, Sha>,
}

struct Hashing<R>(R, Sha256);

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(buffer.get(..length).unwrap_or_default());
        Ok(length)
    }
}

/// Each file is given as a folder and a path within it. The archive appears whole or not at all, with mode 0600.
pub fn pack(files: &[(&Path, PathBuf)], created_at: DateTime<Utc>, to: &Path) -> Result<()> {
    let to = std::path::absolute(to)?;
    let parent = to.parent().context("it is no file's name")?;
    let partial = tempfile::NamedTempFile::new_in(parent)?;
    let mut archive = tar::Builder::new(BufWriter::new(partial.as_file()));
    let mut append = |path: &Path, size, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_mtime(created_at.timestamp().cast_unsigned());
        archive.append_data(&mut header, path, content)
    };
    let mut manifest = Manifest { format: FORMAT, created_at, files: BTreeMap::new() };
    for (folder, path) in files {
        let mut file = Hashing(File::open(folder.join(path))?, Sha256::new());
        append(path, file.0.metadata()?.len(), &mut file)?;
        manifest.files.insert(path.clone(), Sha(file.1.finalize().into()));
    }
    let manifest = serde_json::to_vec(&manifest)?;
    append(Path::new(MANIFEST), manifest.len() as u64, &mut manifest.as_slice())?;
    archive.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
    partial.persist_noclobber(&to)?;
    Ok(File::open(parent)?.sync_all()?)
}

/// Returns when the backup was made. It writes only plain files, and only inside `to`.
pub fn unpack(file: &Path, to: &Path) -> Result<DateTime<Utc>> {
    let (mut archive, mut found, mut manifest) =
        (tar::Archive::new(BufReader::new(File::open(file)?)), BTreeMap::new(), None);
    for entry in archive.entries()? {
        // The library's error would quote the damaged bytes.
        let entry = entry.ok().context("it is damaged, or is no backup")?;
        let path = entry.path()?.into_owned();
        let inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(inside && entry.header().entry_type().is_file(), "it holds something other than a backup's files");
        if path == Path::new(MANIFEST) {
            ensure!(entry.size() <= MAX_MANIFEST_BYTES, "its manifest is larger than {} MiB", MAX_MANIFEST_BYTES >> 20);
            manifest = serde_json::from_reader::<_, Manifest>(entry).ok();
            continue;
        }
        let (target, mut content) = (to.join(&path), Hashing(entry, Sha256::new()));
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        let mut written = File::options().write(true).create_new(true).mode(0o600).open(target)?;
        io::copy(&mut content, &mut written)?;
        written.sync_all()?;
        found.insert(path, Sha(content.1.finalize().into()));
    }
    let manifest = manifest.context("it is cut short or damaged: its manifest cannot be read")?;
    ensure!(manifest.format <= FORMAT, "it was made by a newer Postroom; upgrade Postroom");
    ensure!(manifest.files == found, "it is damaged: its files do not match its manifest");
    Ok(manifest.created_at)
}
