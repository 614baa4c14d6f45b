//! Downloads the encoder. A file gets its name only once it is whole and its hash is right.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use reqwest::Client;
use sha2::{Digest, Sha256};
use url::Url;

use super::files::{self, MODEL, PUBLISHER, Pinned};
use crate::config::ConfigError;
use crate::connector::net::http::USER_AGENT;

const HUB: &str = "https://huggingface.co";
const SILENCE: Duration = Duration::from_secs(120);
const WHOLE_FILE: Duration = Duration::from_secs(6 * 3600);

/// Returns how many files were missing or damaged.
pub async fn fetch(folder: &Path, progress: &ProgressBar) -> Result<usize> {
    let hub = hub()?;
    let wanted: Vec<_> = files::ALL.iter().filter(|file| file.open(folder).is_err()).collect();
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    // The connectors' client follows no redirect, and the hub answers with one.
    let client = Client::builder().user_agent(USER_AGENT).read_timeout(SILENCE).timeout(WHOLE_FILE).build()?;
    progress.set_length(wanted.iter().map(|file| file.bytes).sum());
    for file in &wanted {
        download(&client, &hub, file, folder, progress).await.with_context(|| {
            let host = hub.host_str().unwrap_or_default();
            format!("cannot fetch {} from {host} (try again, or set HF_ENDPOINT to a mirror)", file.name)
        })?;
    }
    Ok(wanted.len())
}

fn hub() -> Result<Url, ConfigError> {
    let hub = std::env::var("HF_ENDPOINT").ok().filter(|hub| !hub.is_empty());
    let url = Url::parse(hub.as_deref().unwrap_or(HUB)).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| ConfigError(format!("HF_ENDPOINT must be a URL such as {HUB}")))
}

async fn download(client: &Client, hub: &Url, file: &Pinned, folder: &Path, progress: &ProgressBar) -> Result<()> {
    let url = format!("{}/{PUBLISHER}/{MODEL}/resolve/main/{}", hub.as_str().trim_end_matches('/'), file.name);
    let mut response = client.get(url).send().await.map_err(reqwest::Error::without_url)?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let mut part =
        tempfile::Builder::new().prefix(".part").permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;
    let (mut hash, mut received) = (Sha256::new(), 0);
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        received += chunk.len() as u64;
        ensure!(received <= file.bytes, "it sent more than the expected {} bytes", file.bytes);
        hash.update(&chunk);
        part.write_all(&chunk)?;
        progress.inc(chunk.len() as u64);
    }
    ensure!(file.matches(hash), "what it sent has the wrong SHA-256 hash, and was discarded");
    part.as_file().sync_all()?;
    part.persist(folder.join(file.name))?;
    Ok(())
}
