//! `read_file` and `write_file`. The kernel resolves each path beneath the workspace, so no link or race leads out.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::{Mode, mkdirat};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::tool::{self, Spec, Tool, ToolError};
use crate::config::Config;
use crate::config::workspace::real;
use crate::domain::text;

/// With its note, this fits the default `max_result`.
const PAGE_BYTES: u64 = 24_000;
const MAX_WRITE_BYTES: usize = 1 << 20;
const MAX_ENTRIES: usize = 500;
const DEADLINE: Duration = Duration::from_secs(30);

pub struct Workspace {
    folder: PathBuf,
    /// Asked at each check, since the MCP file can name new secrets while Postroom runs.
    config: Config,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reading {
    /// From the workspace, which is `.` itself.
    #[serde(alias = "file_path")]
    path: String,
    /// In bytes.
    offset: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Writing {
    /// From the workspace.
    #[serde(alias = "file_path")]
    path: String,
    content: String,
    /// Add to the file's end instead of replacing it.
    append: Option<bool>,
}

pub(super) fn tools(workspace: &Arc<Workspace>) -> [Arc<dyn Tool>; 2] {
    let (reader, writer) = (workspace.clone(), workspace.clone());
    // Anybody may have written a file, so reading one always marks. That is how a mark passes through files.
    let read = Spec::new::<Reading>("read_file", "Read a text file of the workspace, or list a folder.").outside();
    let write = Spec::new::<Writing>("write_file", "Write a text file in the workspace, and make its folders.")
        .effect()
        .writes_for_all();
    [
        tool::from_fn(read, move |file: Reading, _| {
            reader.clone().blocking(move |workspace| workspace.read(&file.path, file.offset.unwrap_or(0)))
        }),
        tool::from_fn(write, move |file: Writing, _| {
            writer.clone().blocking(move |workspace| {
                ensure!(
                    file.content.len() <= MAX_WRITE_BYTES,
                    "`content` is over 1 MiB; write it in parts, with `append`"
                );
                workspace.write(&file.path, file.content.as_bytes(), file.append.unwrap_or(false))?;
                Ok(format!("Wrote {} to {}.", text::count(file.content.len(), "byte"), file.path))
            })
        }),
    ]
}

impl Workspace {
    pub fn new(config: &Config) -> Self {
        Self { folder: config.workspace_dir(), config: config.clone() }
    }

    pub async fn blocking<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, ToolError> {
        match tokio::time::timeout(DEADLINE, tokio::task::spawn_blocking(move || work(&self))).await {
            Ok(done) => done.map_err(anyhow::Error::from).flatten().map_err(ToolError::from),
            Err(_) => Err(ToolError::Unknown("the workspace's file system did not answer in time".into())),
        }
    }

    /// Made at the first use.
    pub(super) fn root(&self) -> Result<PathBuf> {
        self.check_holds_nothing_private(&self.folder)?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        made.and_then(|()| self.folder.canonicalize())
            .context("cannot make the workspace; check `path` under [workspace]")
    }

    pub(super) fn check_holds_nothing_private(&self, folder: &Path) -> Result<()> {
        let folder = real(folder);
        // A link counts both where it lies, since it could be replaced, and where it leads.
        let within = |path: &&PathBuf| {
            path.ancestors().filter(|at| *at != Path::new("")).any(|at| real(at).starts_with(&folder))
        };
        let private = self.config.private_paths();
        match private.iter().find(within) {
            Some(private) => bail!(
                "refused: {} holds {}, which no tool may reach; the operator must move it, or change [workspace]",
                folder.display(),
                private.display()
            ),
            None => Ok(()),
        }
    }

    fn locate(&self, path: &str) -> Result<(File, PathBuf)> {
        let (root, path) = (self.root()?, Path::new(path));
        let inside = path.strip_prefix(&root).or_else(|_| path.strip_prefix(&self.folder)).unwrap_or(path);
        Ok((File::open(&root)?, Path::new(".").join(inside)))
    }

    fn read(&self, path: &str, offset: u64) -> Result<String> {
        let (root, path) = self.locate(path)?;
        let mut file = File::from(beneath(&root, &path, OFlag::O_RDONLY | OFlag::O_NONBLOCK).map_err(explain)?);
        if file.metadata()?.is_dir() {
            return Ok(list(&file)?);
        }
        let size = size_of_plain(&file)?;
        ensure!(offset <= size, "`offset` is past the end of the file's {size} bytes");
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset))?;
        file.take(PAGE_BYTES).read_to_end(&mut bytes)?;
        // The next page begins with a character that this one would cut.
        if let Err(error) = str::from_utf8(&bytes)
            && error.error_len().is_none()
            && offset + PAGE_BYTES < size
        {
            bytes.truncate(error.valid_up_to());
        }
        ensure!(!bytes.contains(&0), "it is not UTF-8 text; it has {size} bytes");
        let (page, next) = (String::from_utf8_lossy(&bytes).into_owned(), offset + bytes.len() as u64);
        Ok(if next < size {
            format!("{page}\n[The file has {size} bytes. Read on with `offset` {next}.]")
        } else {
            page
        })
    }

    pub fn write(&self, path: &str, content: &[u8], append: bool) -> Result<()> {
        let (root, path) = self.locate(path)?;
        make_parents(&root, &path).map_err(explain)?;
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_APPEND | OFlag::O_NONBLOCK;
        let mut file = File::from(beneath(&root, &path, flags).map_err(explain)?);
        size_of_plain(&file)?;
        if !append {
            file.set_len(0)?;
        }
        file.write_all(content)?;
        Ok(file.sync_all()?)
    }
}

fn beneath(root: &File, path: &Path, flags: OFlag) -> nix::Result<OwnedFd> {
    let mode = if flags.contains(OFlag::O_CREAT) { Mode::from_bits_truncate(0o666) } else { Mode::empty() };
    let resolve = ResolveFlag::RESOLVE_BENEATH | ResolveFlag::RESOLVE_NO_MAGICLINKS;
    openat2(root, path, OpenHow::new().flags(flags | OFlag::O_CLOEXEC).mode(mode).resolve(resolve))
}

fn make_parents(root: &File, path: &Path) -> nix::Result<()> {
    let mut above = PathBuf::from(".");
    for name in path.parent().into_iter().flatten() {
        let parent = beneath(root, &above, OFlag::O_DIRECTORY)?;
        above.push(name);
        if let Err(Errno::ENOENT) = beneath(root, &above, OFlag::O_DIRECTORY) {
            // If this fails, so does the next step, unless another call has just made the folder.
            let _ = mkdirat(&parent, name, Mode::from_bits_truncate(0o777));
        }
    }
    Ok(())
}

fn size_of_plain(file: &File) -> Result<u64> {
    let facts = file.metadata()?;
    ensure!(facts.is_file(), "it is not a plain file");
    ensure!(facts.nlink() <= 1, "it is a hard link, whose other name may be outside the workspace");
    Ok(facts.len())
}

fn list(folder: &File) -> io::Result<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(format!("/proc/self/fd/{}", folder.as_raw_fd()))?.take(MAX_ENTRIES + 1) {
        let entry = entry?;
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        names.push(format!("{}{slash}", entry.file_name().to_string_lossy()));
    }
    names.sort();
    if let Some(last) = names.get_mut(MAX_ENTRIES) {
        *last = "[There are more.]".into();
    }
    Ok(if names.is_empty() { "[The folder is empty.]".into() } else { names.join("\n") })
}

fn explain(error: Errno) -> anyhow::Error {
    match error {
        Errno::EXDEV => anyhow!("the path leads out of the workspace; give one inside it, such as notes/today.md"),
        Errno::ENOENT => anyhow!("there is no such file in the workspace; read_file lists a folder, such as `.`"),
        Errno::ENOSYS => anyhow!("the workspace needs Linux 5.6 or later, and no RestrictSUIDSGID under systemd"),
        other => anyhow!("cannot open it: {}", other.desc()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_that_the_mcp_file_comes_to_name_shuts_the_workspace() {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::parse("[workspace]\npath = 'work'", None, folder.path()).unwrap();
        let file = folder.path().join("mcp.json");
        config.mcp.file = Some(file.clone());
        let workspace = Workspace::new(&config);
        for (entry, refused) in [
            (json!({ "command": "shop", "env": { "KEY": { "file": "key" } } }), false),
            (json!({ "command": "shop", "env": { "KEY": { "file": "work/key" } } }), true),
            (json!({ "url": { "file": "${POSTROOM_NEVER_SET:-work}/key" }, "disabled": true }), true),
        ] {
            fs::write(&file, json!({ "mcpServers": { "shop": entry } }).to_string()).unwrap();
            let said = workspace.root().err().map(|error| error.to_string()).unwrap_or_default();
            assert_eq!(said.contains("work/key, which no tool may reach"), refused, "{entry}: {said}");
        }
    }
}
