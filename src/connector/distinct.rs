//! Refusing two sources that are provably one mailbox, whose every mail would be answered and escalated twice.
//!
//! Equal contents prove nothing, since two mailboxes may get the same mail. Nor does an equal UIDVALIDITY, which many
//! servers take from the clock.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use futures_util::future::join_all;

use super::{Configured, Connectors, Source};
use crate::config::source::{ImapConfig, SourceConfig};
use crate::config::value::Tls;
use crate::config::{Config, ConfigError};
use crate::evidence::receipt::Receipts;

/// What cannot be found out in this time proves nothing.
const DEADLINE: Duration = Duration::from_secs(5);

impl Connectors {
    pub async fn check_mailboxes_differ(&self, config: &Config) -> Result<(), ConfigError> {
        let sources: Vec<_> = config.sources.iter().map(|it| &it.config).zip(&self.sources).collect();
        let mut asking = Vec::new();
        for &(config, source) in &sources {
            // Only a source that could be another's twin costs a call.
            let alike = sources.iter().filter(|(other, _)| may_be_one(config, other)).count();
            if alike > 1 {
                asking.push(async move { (source, tokio::time::timeout(DEADLINE, proofs(config, source)).await) });
            }
        }
        let mut names = HashMap::new();
        for (Configured { name, .. }, proofs) in join_all(asking).await {
            if let Some(first) = proofs.into_iter().flatten().find_map(|proof| names.insert(proof, name)) {
                return Err(ConfigError(format!(
                    "sources `{first}` and `{name}` read the same mailbox, so each mail would be handled twice; remove one"
                )));
            }
        }
        Ok(())
    }
}

fn may_be_one(one: &SourceConfig, other: &SourceConfig) -> bool {
    match (one, other) {
        (SourceConfig::Imap(one), SourceConfig::Imap(other)) => imap_login(one) == imap_login(other),
        _ => one.is_mailbox() && std::mem::discriminant(one) == std::mem::discriminant(other),
    }
}

/// Any one of these, shared with another source, shows that the two are one mailbox.
async fn proofs(config: &SourceConfig, source: &Configured<dyn Source>) -> BTreeSet<String> {
    let account = source.connector.account(&Receipts::default()).await;
    let mut proofs: BTreeSet<_> = account.iter().map(ToString::to_string).collect();
    match config {
        SourceConfig::Imap(imap) => {
            let (endpoint, login) = (imap.endpoint(), imap_login(imap));
            // A server's two usual ports lead to the same mail.
            let port = if endpoint.port == 143 { 993 } else { endpoint.port };
            let host = endpoint.host.0.trim_end_matches('.');
            proofs.insert(format!("imap {host} {port} {login:?}"));
            // Under TLS one address may serve several hosts, each with an `info` of its own.
            if imap.username.contains('@') || endpoint.tls == Tls::None {
                let peers = tokio::net::lookup_host((host, port)).await.into_iter().flatten();
                proofs.extend(peers.map(|peer| format!("imap {} {port} {login:?}", peer.ip())));
            }
        }
        SourceConfig::Maildir(maildir) => {
            let folder = tokio::fs::metadata(&maildir.path.0).await;
            proofs.extend(folder.map(|folder| format!("maildir {} {}", folder.dev(), folder.ino())));
        }
        _ => {}
    }
    proofs
}

/// The login and the folder.
fn imap_login(imap: &ImapConfig) -> (String, Option<&str>) {
    (imap.username.to_lowercase(), imap.folder.as_deref().filter(|name| !name.eq_ignore_ascii_case("INBOX")))
}
