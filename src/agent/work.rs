//! The loop: work out a run's next step, take it, store it.

mod calls;
mod judge;
mod think;
mod workflow;

use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use tokio::time::Instant;

use super::progress::Progress;
use super::toolbox::Toolbox;
use super::{prompt, routed};
use crate::config::agent::{Limits, Profile};
use crate::connector::llm::{Completion, Request, Turn};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::RunId;
use crate::domain::rights::Rights;
use crate::domain::run::{Run, RunEnding, Step};
use crate::domain::scrub::scrub;
use crate::domain::text::{self, count};
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;
use crate::store::Taken;

const MAX_FALTERS: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 100;
const MAX_ANSWER_BYTES: usize = 64 << 10;

struct Work<'a> {
    postroom: &'a Postroom,
    toolbox: &'a Toolbox,
    limits: Limits,
    run: Run,
    progress: Progress,
    receipts: Receipts,
    /// This task stored the beginning of the call in hand, so nobody has made it yet.
    call_is_ours: bool,
}

/// Takes steps until the run ends or has to wait, or Postroom stops. It may be dropped at any point.
pub async fn work(toolbox: &Toolbox, id: &RunId) -> Result<()> {
    let Some(mut work) = Work::load(toolbox, id).await? else { return Ok(()) };
    let stop = &toolbox.postroom.stop;
    stop.run_until_cancelled(toolbox.loaded()).await;
    loop {
        // A tool that is cut off leaves its effect in doubt, so it gets the time that a stop allows.
        let step = match work.call_is_ours {
            true => Some(work.next().await),
            false => stop.run_until_cancelled(work.next()).await,
        };
        let Some(step) = step.transpose()? else { return Ok(()) };
        work.record(&step).await?;
        if matches!(step, Step::Waiting { .. } | Step::Faltered { .. } | Step::Ended { .. }) {
            return Ok(());
        }
    }
}

/// Ends a run that cannot be worked.
pub async fn give_up(toolbox: &Toolbox, id: &RunId, why: &str) -> Result<()> {
    let Some(mut work) = Work::load(toolbox, id).await? else { return Ok(()) };
    work.record(&work.fail(RunEnding::Broken, why)).await
}

impl<'a> Work<'a> {
    async fn load(toolbox: &'a Toolbox, id: &RunId) -> Result<Option<Self>> {
        let postroom = &*toolbox.postroom;
        let Some(run) = postroom.store.run(id).await?.filter(|run| !run.state.has_ended()) else { return Ok(None) };
        let (progress, limits) = (Progress::of(&postroom.store.steps(id).await?), postroom.config.agent.limits());
        Ok(Some(Self { postroom, toolbox, limits, run, progress, receipts: Receipts::default(), call_is_ours: false }))
    }

    async fn record(&mut self, step: &Step) -> Result<()> {
        let now = Utc::now();
        self.progress.add(step, now);
        let Progress { steps, metrics, marked, todo, .. } = &self.progress;
        let (receipts, mode) = (self.receipts.take(), self.postroom.config.mode);
        let taken = Taken { number: *steps, step, metrics: *metrics, marked: *marked, todo, receipts, mode };
        self.postroom.store.record_step(&self.run.id, taken, now).await?;
        self.call_is_ours = matches!(step, Step::Calling { .. });
        Ok(())
    }

    async fn next(&self) -> Result<Step> {
        let (progress, agent) = (&self.progress, &self.postroom.config.agent);
        if progress.waiting {
            return Ok(Step::Resumed);
        }
        if progress.remembered.is_none() {
            return self.start().await;
        }
        if let Some(workflow) = self.run.agent.as_deref().and_then(|name| agent.workflow(name)) {
            return self.lead(workflow).await;
        }
        let Some(profile) = agent.profile(self.run.agent.as_deref()) else {
            return Ok(self.fail(RunEnding::Broken, "its agent is not in the configuration"));
        };
        if let Some(call) = progress.pending.front() {
            return self.call(&profile, call).await;
        }
        if let Some(answer) = &progress.answer {
            return self.judge(&profile, answer).await;
        }
        Ok(match self.over_limit() {
            Some(ended) => ended,
            None if progress.thinking => self.think(&profile).await?,
            None => Step::Thinking { iteration: progress.metrics.iterations + 1, status: self.status().await? },
        })
    }

    /// The mark of whatever it will read passes to it.
    async fn start(&self) -> Result<Step> {
        let (store, run) = (&self.postroom.store, &self.run);
        // Triage has looked at the budget, but earlier runs may have spent it while this one was queued.
        if run.brief.routed {
            let config = &self.postroom.config;
            let spent = store.routed_spending(routed::midnight(config, run.created_at), run.seq).await?;
            if let Some(why) = routed::exhausted(config, &spent) {
                return Ok(self.fail(RunEnding::TokenLimit, why));
            }
        }
        let needed = self.needed().await?;
        for (name, id) in &run.brief.needs {
            match needed.iter().find(|needed| needed.id == *id).and_then(|needed| needed.ending) {
                Some(RunEnding::Answered) => {}
                Some(_) => {
                    return Ok(self.fail(RunEnding::StepFailed, format!("it needs the step `{name}`, which failed")));
                }
                None => return Ok(Step::Waiting { on: id.to_string() }),
            }
        }
        let mut earlier = match &run.conversation {
            Some(conversation) => store.conversation(conversation, MAX_REMEMBERED).await?,
            None => Vec::new(),
        };
        earlier.retain(|earlier| earlier.state.has_ended());
        let remembered = prompt::memory(earlier, &self.limits);
        let marked = run.marked || remembered.iter().chain(&needed).any(|other| other.marked);
        Ok(Step::Started { remembered: remembered.into_iter().map(|run| run.id).collect(), marked })
    }

    async fn needed(&self) -> Result<Vec<Run>> {
        let ids: Vec<_> = self.run.brief.needs.iter().map(|(_, id)| id.clone()).collect();
        self.postroom.store.runs_by_id(&ids).await
    }

    fn rights(&self, profile: &Profile) -> Rights {
        Rights { marked: self.progress.marked, ..self.run.brief.rights.clone().narrowed(profile.tools.clone()) }
    }

    /// The conversation, the task and all that followed it.
    async fn turns(&self) -> Result<Vec<Turn>> {
        let remembered = self.progress.remembered.as_deref().unwrap_or_default();
        let remembered = self.postroom.store.runs_by_id(remembered).await?;
        let mut turns = prompt::opening(&self.run, &remembered, &self.needed().await?);
        turns.extend(self.progress.turns.iter().cloned());
        Ok(turns)
    }

    async fn transcript(&self) -> Result<String> {
        let mut turns = self.turns().await?;
        prompt::fit(&mut turns, self.limits.context_tokens);
        Ok(prompt::transcript(&turns))
    }

    /// Asks the model, and lets `read` make a step of its answer.
    async fn consult(
        &self,
        profile: &Profile,
        request: &Request,
        read: impl FnOnce(Completion, u64) -> Result<Step, Failure>,
    ) -> Step {
        let Some(llm) = super::model(self.postroom, profile) else {
            return self.fail(RunEnding::Broken, super::NO_MODEL);
        };
        let began = Instant::now();
        let Ok(answer) = tokio::time::timeout(self.time_left(), llm.complete(request, &self.receipts)).await else {
            return self.out_of_time();
        };
        let (millis, falters) = (millis_since(began), self.progress.falters);
        answer.and_then(|completion| read(completion, millis)).unwrap_or_else(|failure| match failure.kind {
            FailureKind::Transient if falters < MAX_FALTERS => {
                let pause = failure.retry_after.unwrap_or(Duration::from_secs(1 << falters)).min(LONGEST_PAUSE);
                Step::Faltered { error: failure.text, retry_at: Utc::now() + pause, millis }
            }
            FailureKind::Blocked => self.fail(RunEnding::Blocked, failure.text),
            _ => self.fail(RunEnding::ModelFailed, failure.text),
        })
    }

    fn time_left(&self) -> Duration {
        self.limits.time.saturating_sub(Duration::from_millis(self.progress.metrics.millis))
    }

    fn out_of_time(&self) -> Step {
        self.stopped_at(RunEnding::TimeLimit, humantime::format_duration(self.limits.time).to_string(), "max_time")
    }

    fn over_limit(&self) -> Option<Step> {
        let (used, limits) = (&self.progress.metrics, &self.limits);
        if used.iterations >= limits.steps {
            Some(self.stopped_at(RunEnding::StepLimit, count(limits.steps, "step"), "max_steps"))
        } else if used.tokens() >= limits.tokens {
            Some(self.stopped_at(RunEnding::TokenLimit, count(limits.tokens, "token"), "max_tokens"))
        } else {
            self.time_left().is_zero().then(|| self.out_of_time())
        }
    }

    fn stopped_at(&self, ending: RunEnding, limit: String, key: &str) -> Step {
        self.fail(ending, format!("it stopped at its limit of {limit}; ask for less, or raise `{key}` under [agent]"))
    }

    fn fail(&self, ending: RunEnding, error: impl Into<String>) -> Step {
        self.end(ending, None, Some(error.into()), false)
    }

    fn end(&self, ending: RunEnding, answer: Option<&str>, error: Option<String>, marked: bool) -> Step {
        let answer = answer.map(|answer| text::cut(scrub(answer).trim(), MAX_ANSWER_BYTES).to_owned());
        let marked = marked || self.run.marked || self.progress.marked;
        Step::Ended { ending, answer, error, marked, metrics: self.progress.metrics }
    }
}

fn millis_since(began: Instant) -> u64 {
    began.elapsed().as_millis().try_into().unwrap_or_default()
}
