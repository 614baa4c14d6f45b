//! A watched folder. Only names, sizes and times are read, never a file's content.

mod hints;
mod scan;
mod scope;
mod sync;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use self::hints::Hints;
use self::scan::Listing;
use self::scope::Scope;
use super::disk::Disk;
use super::{Checks, Poller, Source};
use crate::config::Config;
use crate::config::files::FilesConfig;
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::domain::text;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

pub struct Files {
    config: FilesConfig,
    scope: Scope,
    account: Account,
    data_dir: PathBuf,
    bundles_dir: PathBuf,
    workspace: PathBuf,
    disk: Disk,
}

impl Files {
    pub fn new(files: &FilesConfig, config: &Config, keys: &Arc<Keys>) -> Self {
        Self {
            config: files.clone(),
            scope: Scope { recursive: files.recursive, patterns: files.patterns.clone(), ignore: files.ignore.clone() },
            account: Account::new(keys, &files.account()),
            data_dir: config.data_dir.clone(),
            bundles_dir: config.bundles_dir(),
            workspace: config.workspace_dir(),
            disk: Disk::default(),
        }
    }

    /// Lists the folder off the async threads, as one call with one receipt.
    async fn list(&self, hints: Option<Arc<Hints>>, receipts: &Receipts) -> Result<Listing, Failure> {
        let (root, scope) = (self.config.path.0.clone(), self.scope.clone());
        let (data_dir, bundles_dir) = (self.data_dir.clone(), self.bundles_dir.clone());
        let listing = self.disk.run(move || {
            let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
            let (root, data_dir) = (root.canonicalize()?, real(&data_dir));
            if root == data_dir || root.starts_with(real(&bundles_dir)) {
                return Err(io::Error::other("Postroom writes there itself"));
            }
            scan::list(&root, &scope, &data_dir, hints.as_deref())
        });
        let mut call = receipts.begin("files", "list files");
        let listed = listing.await;
        call.answered(listed.is_ok());
        listed.map_err(|e| {
            Failure::transient(format!("cannot watch {}: {e}; check `path`", self.config.path.0.display()))
        })
    }
}

#[async_trait]
impl Source for Files {
    async fn account(&self, _: &Receipts) -> Result<AccountId, Failure> {
        Ok(self.account.id.clone())
    }

    fn poller(self: Arc<Self>) -> Option<Box<dyn Poller>> {
        Some(Box::new(sync::FilesPoller::new(self)))
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("folder");
        let Listing { files, gap } = self.list(None, &checks.receipts()).await?;
        gap.map_or(Ok(()), Err)?;
        checks.pass(format!("{} holds {} to watch", self.config.path.0.display(), text::count(files.len(), "file")));
        Ok(())
    }
}
