//! From listings to events. A file's item state is the version last reported, and is stored with that event.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::Files;
use super::hints::Hints;
use super::scan::{File, Listing};
use super::scope::Scope;
use crate::config::value::{Period, Start};
use crate::config::workspace::real;
use crate::connector::{Intake, Poller};
use crate::domain::failure::Failure;
use crate::domain::message::EventType;
use crate::domain::rights::Wake;
use crate::store::{Arrival, Event, ItemStates};

const BATCH_EVENTS: usize = 256;
/// Lets a burst of changes share one scan.
const PAUSE_AFTER_HINT: Duration = Duration::from_millis(500);

type Versions = HashMap<String, String>;

pub struct FilesPoller {
    files: Arc<Files>,
    hints: Arc<Hints>,
    /// The store's item states, while they are known to be the same.
    item_states: Option<Versions>,
    /// Versions that are not reported yet, and when each will have settled.
    settling: HashMap<String, (String, Instant)>,
}

impl FilesPoller {
    pub fn new(files: Arc<Files>) -> Self {
        Self { files, hints: Arc::new(Hints::new()), item_states: None, settling: HashMap::new() }
    }

    /// Reports what has settled, and returns why the listing was not whole, if it was not.
    async fn scan(&mut self, intake: &Intake) -> Result<Option<Failure>, Failure> {
        let began = Instant::now();
        let Listing { files, gap } = self.files.list(Some(self.hints.clone()), &intake.receipts).await?;
        let mut item_states = match self.item_states.take() {
            Some(item_states) => item_states,
            None => self.resume(&files, intake).await?,
        };

        let present: HashSet<_> = files.iter().map(|file| &file.item).collect();
        let gone: ItemStates =
            item_states.keys().filter(|item| !present.contains(item)).map(|item| (item.clone(), None)).collect();
        // What a gap hides has not gone.
        if gap.is_none() && !gone.is_empty() {
            self.commit(Vec::new(), gone, &mut item_states, intake).await?;
        }

        let (earlier, mut settled) = (std::mem::take(&mut self.settling), Vec::new());
        let fresh = Instant::now() + self.files.config.settle();
        for file in files.into_iter().filter(|file| item_states.get(&file.item) != Some(&file.version)) {
            match earlier.get(&file.item).filter(|(version, _)| *version == file.version) {
                Some((_, at)) if *at <= began => settled.push(file),
                known => drop(self.settling.insert(file.item, (file.version, known.map_or(fresh, |(_, at)| *at)))),
            }
        }
        settled.sort_by(|a, b| (a.modified, &a.path).cmp(&(b.modified, &b.path)));
        for batch in settled.chunks(BATCH_EVENTS) {
            let arrivals = batch.iter().map(|file| self.arrival(file, &item_states)).collect::<Result<_, _>>()?;
            self.commit(arrivals, batch.iter().map(item_state).collect(), &mut item_states, intake).await?;
        }
        self.item_states = Some(item_states);
        Ok(gap)
    }

    /// Loads the item states. Files that no earlier run was watching are passed over as far as `start` says.
    async fn resume(&self, files: &[File], intake: &Intake) -> Result<Versions, Failure> {
        let Files { account, scope, config, .. } = &*self.files;
        let (before, mut item_states) =
            (intake.cursor::<Scope>(&account.id).await?, intake.item_states(&account.id).await?);
        if before.as_ref() != Some(scope) {
            let since = intake.since(config.start);
            let old = files
                .iter()
                .filter(|file| !before.as_ref().is_some_and(|before| before.covers(&file.path)))
                .filter(|file| config.start == Start::Now || since.is_some_and(|since| file.modified < since));
            let old = old.map(item_state).collect();
            self.commit(Vec::new(), old, &mut item_states, intake).await?;
        }
        Ok(item_states)
    }

    async fn commit(
        &self,
        arrivals: Vec<Arrival>,
        changes: ItemStates,
        item_states: &mut Versions,
        intake: &Intake,
    ) -> Result<(), Failure> {
        for (item, version) in &changes {
            match version {
                Some(version) => item_states.insert(item.clone(), version.clone()),
                None => item_states.remove(item),
            };
        }
        intake.commit(&self.files.account.id, arrivals, &self.files.scope, changes).await
    }

    fn arrival(&self, file: &File, item_states: &Versions) -> Result<Arrival, Failure> {
        let Files { account, config, workspace, .. } = &*self.files;
        // A marked run may have chosen the name.
        let marked = real(&config.path.0).join(&file.path).starts_with(real(workspace));
        let change = if item_states.contains_key(&file.item) { "changed" } else { "created" };
        let content = format!("File {change}: {}", file.path.display());
        let event = Event { channels: config.notify.clone(), ..Event::new(EventType::FileChange, content) }
            .waking(Wake::new(marked))
            .with("path", config.path.0.join(&file.path).to_string_lossy())
            .with("change", change)
            .with("size", file.size)
            .with("modified_at", file.modified.to_rfc3339());
        let (seconds, nanos) = file.touched;
        event.arrival(account, &format!("{} {} {seconds}.{nanos:09}", file.item, file.version))
    }
}

fn item_state(file: &File) -> (String, Option<String>) {
    (file.item.clone(), Some(file.version.clone()))
}

#[async_trait]
impl Poller for FilesPoller {
    /// Waits once for what it finds to settle. A file that is still being written after that is the next sync's.
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure> {
        let mut gap = self.scan(intake).await?;
        if let Some(settled) = self.settling.values().map(|(_, at)| *at).max() {
            tokio::time::sleep_until(settled).await;
            gap = self.scan(intake).await?;
        }
        gap.map_or(Ok(()), Err)
    }

    fn interval(&self) -> Duration {
        Period::or_seconds(self.files.config.poll, 30)
    }

    async fn wait(&mut self) {
        if self.settling.is_empty() && tokio::time::timeout(self.interval(), self.hints.changed()).await.is_ok() {
            tokio::time::sleep(PAUSE_AFTER_HINT).await;
        }
    }
}
