//! A workflow is a run that starts one run for each of its steps. Each waits for those that it needs.

use anyhow::Result;
use chrono::Utc;

use super::Work;
use crate::agent::prompt::quote;
use crate::config::agent::{Stage, Workflow};
use crate::domain::id::RunId;
use crate::domain::rights::Rights;
use crate::domain::run::{Brief, NewRun, Run, RunEnding, Step};

impl Work<'_> {
    pub(super) async fn lead(&self, workflow: &Workflow) -> Result<Step> {
        let (store, run) = (&self.postroom.store, &self.run);
        let id = |name: &str| RunId::derive(&[run.id.as_str(), name]);
        let new = |stage: &Stage| {
            let brief = Brief {
                agent: stage.agent.clone(),
                rights: Rights { marked: self.progress.marked, ..run.brief.rights.clone() },
                needs: stage.needs.iter().map(|need| (need.clone(), id(need))).collect(),
                ..Brief::default()
            };
            let task = format!("{}\n\nThis is one step of the work on:\n{}", stage.task, quote("user", &run.task));
            NewRun { parent: Some(run.id.clone()), ..NewRun::new(id(&stage.name), task, brief) }
        };
        let runs = store.start_runs(workflow.step.iter().map(new).collect(), Utc::now()).await?;
        if let Some(unfinished) = runs.iter().find(|run| !run.state.has_ended()) {
            return Ok(Step::Waiting { on: unfinished.id.to_string() });
        }

        let marked = runs.iter().any(|run| run.marked);
        let steps = workflow.step.iter().zip(&runs);
        let failed =
            |(_, run): &(&Stage, &Run)| !matches!(run.ending, Some(RunEnding::Answered | RunEnding::StepFailed));
        if let Some((stage, run)) = steps.clone().find(failed) {
            let error = format!("its step `{}` failed: {}", stage.name, run.error.as_deref().unwrap_or_default());
            return Ok(self.end(RunEnding::StepFailed, None, Some(error), marked));
        }
        let is_last =
            |(stage, _): &(&Stage, &Run)| workflow.step.iter().all(|other| !other.needs.contains(&stage.name));
        let answer = match steps.filter(is_last).collect::<Vec<_>>().as_slice() {
            [(_, only)] => only.result(),
            many => many.iter().map(|(stage, run)| format!("{}: {}\n\n", stage.name, run.result())).collect(),
        };
        Ok(self.end(RunEnding::Answered, Some(&answer), None, marked))
    }
}
