//! `correct` and `correction`.

use anyhow::{Context, Result};
use chrono::Utc;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use strum::VariantNames;

use super::output::{Output, action_line, column};
use super::{Exit, inspect};
use crate::config::Config;
use crate::daemon::replies;
use crate::domain::action::{ActionKind, ActionState};
use crate::domain::case::Actor;
use crate::domain::text::one_line;
use crate::domain::verdict::Label;
use crate::installation::{settle, settle_undo};
use crate::store::{ActionView, CorrectionView};

const PAGE: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// A mail's id or seq
    id: String,
    /// What it should have been
    #[arg(value_parser = PossibleValuesParser::new(Label::VARIANTS).try_map(|text| text.parse::<Label>()))]
    label: Label,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the corrections
    List,
    /// Forget a correction, or all of a sender's
    Withdraw {
        /// The sender's address, or the id or seq of the corrected mail
        #[arg(value_name = "SENDER|ID")]
        which: String,
    },
}

#[derive(Serialize)]
struct Corrected {
    #[serde(flatten)]
    correction: CorrectionView,
    actions: Vec<ActionView>,
}

pub async fn correct(Args { id, label }: Args, config: Config, out: Output) -> Result<Exit> {
    let (postroom, id) = inspect::find(&config, &id).await?;
    const REFUSAL: &str =
        "only a mail that has a verdict and a From address can be corrected; `postroom why` shows what this is";
    let (store, id) = (&postroom.store, id.message.context(REFUSAL)?);
    let (correction, mut ids) = postroom.correct(store, &id, label, &Actor::Operator).await?.context(REFUSAL)?;
    if label == Label::Meeting {
        let drafts = async || {
            let actions = store.message(&id).await?.into_iter().flat_map(|mail| mail.actions);
            anyhow::Ok(Vec::from_iter(actions.filter(|it| it.kind == ActionKind::Draft).map(|it| it.id)))
        };
        let earlier = drafts().await?;
        replies::until_done(&postroom).await?;
        ids.extend(drafts().await?.into_iter().filter(|draft| !earlier.contains(draft)));
    }

    let wanted = match label {
        Label::Marketing => Some(ActionKind::Archive),
        Label::Meeting => Some(ActionKind::Draft),
        Label::Complaint | Label::Other => None,
    };
    let (planned, reversed): (Vec<_>, Vec<_>) =
        store.actions(&ids).await?.into_iter().partition(|action| Some(action.kind) == wanted);
    let [planned, reversed] = [planned, reversed].map(|actions| Vec::from_iter(actions.into_iter().map(|it| it.id)));
    let mut actions = settle_undo(&postroom, &reversed).await?;
    actions.extend(settle(&postroom, &planned).await?);
    let has_failed = |action: &ActionView| match action.state {
        ActionState::Skipped => action.kind == ActionKind::Restore,
        state => matches!(state, ActionState::Ready | ActionState::Failed | ActionState::Unknown),
    };
    let exit = if actions.iter().any(has_failed) { Exit::Failed } else { Exit::Done };
    out.print(&Corrected { correction, actions }, describe)?;
    Ok(exit)
}

fn describe(Corrected { correction, actions }: &Corrected) -> String {
    let CorrectionView { seq, label, promotions_wanted, .. } = correction;
    let promotions = promotions_wanted.map(|wanted| {
        let effect = if wanted { "stay in the inbox" } else { "are archived" };
        format!("From now on, promotions from {} {effect}.", one_line(&correction.sender, 200))
    });
    let mut lines = vec![format!("Mail {seq} is now labelled {label}.")];
    lines.extend(actions.iter().map(action_line).chain(promotions));
    lines.push(format!("`postroom correction withdraw {seq}` forgets what this has taught."));
    lines.join("\n")
}

pub async fn run(command: Command, config: Config, out: Output) -> Result<Exit> {
    let postroom = inspect::open(&config).await?;
    if let Command::Withdraw { which } = command {
        let withdrawn = match postroom {
            Some(postroom) => postroom.store.withdraw_correction(&which, &Actor::Operator, Utc::now()).await?,
            None => None,
        };
        let withdrawn = withdrawn.context("there is no such correction; `postroom correction list` shows them")?;
        out.print(&withdrawn, |it| format!("The correction for {} is withdrawn.", one_line(&it.sender, 200)))?;
        return Ok(Exit::Done);
    }
    let line = |it: &CorrectionView| {
        let (sender, when) = (column(&it.sender, 40), inspect::local(it.corrected_at, config.owner.timezone));
        let promotions = it.promotions_wanted.map_or("", |wanted| if wanted { "wanted" } else { "unwanted" });
        format!("{:>5}  {sender}  {:<9}  {:<9}  {promotions:<10}  {:<9}  {when}", it.seq, it.was, it.label, it.cause)
    };
    let mut after = 0;
    while let Some(postroom) = &postroom
        && let page @ [.., last] = postroom.store.corrections(after, PAGE).await?.as_slice()
    {
        if after == 0 {
            out.say(format!("  SEQ  {:<40}  WAS        LABEL      PROMOTIONS  CAUSE      WHEN", "SENDER"))?;
        }
        page.iter().try_for_each(|correction| out.print(correction, line))?;
        after = last.seq;
    }
    if after == 0 {
        inspect::say_empty("No corrections.", &config, out)?;
    }
    Ok(Exit::Done)
}
