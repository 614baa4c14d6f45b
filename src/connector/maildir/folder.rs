//! One Maildir folder's files.

use std::collections::HashMap;
use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

/// Mail lies in `new` until a mail program has seen it. Listing that first, a move between them hides nothing.
const HOLDING_MAIL: [&str; 2] = ["new", "cur"];
/// How the names end that Postroom gives.
pub const OURS: &str = ".postroom";

pub struct Folder(pub PathBuf);

#[derive(Debug, Clone)]
pub struct File {
    pub path: PathBuf,
    subfolder: &'static str,
    /// From the colon on, such as `:2,FS`.
    info: String,
}

impl Folder {
    /// By name without flags, which is what stays the same while the mail is in this folder.
    pub fn list(&self) -> io::Result<HashMap<String, File>> {
        let mut files = HashMap::new();
        let mut found_any = false;
        for subfolder in HOLDING_MAIL {
            let entries = match fs::read_dir(self.0.join(subfolder)) {
                Err(e) if e.kind() == ErrorKind::NotFound => continue,
                other => other?,
            };
            found_any = true;
            for entry in entries {
                let entry = entry?;
                let full = entry.file_name().to_string_lossy().into_owned();
                // A link could lead to any file, and a pipe would never end.
                if !full.starts_with('.') && entry.file_type()?.is_file() {
                    let (name, info) = full.split_at(full.find(':').unwrap_or(full.len()));
                    // mbsync adds `,U=` and a UID to a file that it uploads, and Dovecot may add its size.
                    let name = name.split_once(',').map(|it| it.0).filter(|it| it.ends_with(OURS)).unwrap_or(name);
                    files.insert(name.to_owned(), File { path: entry.path(), subfolder, info: info.to_owned() });
                }
            }
        }
        if found_any { Ok(files) } else { Err(io::Error::other("it is not a Maildir, having neither new/ nor cur/")) }
    }

    /// As `list`, for a folder that is made only when it is first needed.
    pub fn list_if_any(&self) -> io::Result<HashMap<String, File>> {
        let exists = HOLDING_MAIL.iter().any(|subfolder| self.0.join(subfolder).try_exists().unwrap_or(true));
        if exists { self.list() } else { Ok(HashMap::new()) }
    }

    pub fn create(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        builder.recursive(true).mode(0o700);
        ["tmp", "new", "cur"].iter().try_for_each(|subfolder| builder.create(self.0.join(subfolder)))
    }

    /// Makes renames in this folder outlast a power cut.
    pub fn sync(&self) -> io::Result<()> {
        let subfolders = HOLDING_MAIL.iter().map(|subfolder| self.0.join(subfolder)).filter(|path| path.exists());
        subfolders.into_iter().try_for_each(|path| fs::File::open(path)?.sync_all())
    }

    pub fn deliver_draft(&self, name: &str, mail: &[u8]) -> io::Result<()> {
        let mut partial = tempfile::NamedTempFile::new_in(self.0.join("tmp"))?;
        partial.write_all(mail)?;
        partial.as_file().sync_all()?;
        partial.persist(self.0.join("cur").join(format!("{name}:2,DS")))?;
        self.sync()
    }
}

impl File {
    pub fn has(&self, flag: char) -> bool {
        self.info.contains(flag)
    }

    pub fn read(&self, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        fs::File::open(&self.path)?.take(max_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads up to the first empty line.
    pub fn read_header(&self, max_bytes: u64) -> io::Result<Vec<u8>> {
        let (mut file, mut header) = (BufReader::new(fs::File::open(&self.path)?.take(max_bytes)), Vec::new());
        while file.read_until(b'\n', &mut header)? > 0 && !header.ends_with(b"\n\n") && !header.ends_with(b"\n\r\n") {}
        Ok(header)
    }

    /// Keeps its flags and its subfolder, so that unread mail stays unread. A file that has gone is no error.
    pub fn move_to(&self, folder: &Folder, name: &str) -> io::Result<()> {
        match fs::rename(&self.path, folder.0.join(self.subfolder).join(format!("{name}{}", self.info))) {
            Err(e) if e.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }
}
