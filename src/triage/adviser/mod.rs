//! The language model's part in triage, with its I/O. Whatever becomes of the model, the earlier verdict is there.

mod outage;
pub mod preflight;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use chrono::{NaiveDate, Utc};
use serde_json::Value;

use self::outage::Outage;
use crate::config::Config;
use crate::connector::llm::{Completion, Llm, Request, Stop, Turn};
use crate::domain::action::MailReply;
use crate::domain::alert::Alert;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::message::Message;
use crate::domain::notification::Priority;
use crate::domain::person::Person;
use crate::domain::verdict::{Reason, Signal, Verdict};
use crate::evidence::receipt::Receipts;
use crate::meeting::answer::{choose_time, has_rival_times};
use crate::store::{Advice, Store};
use crate::triage::opinion::{self, Open, Opinion, Question, opening};

/// After this long a batch records what it has and gives the rest back, so that its actions need not wait.
pub const TURN: Duration = Duration::from_secs(5);
/// For one question, whatever `timeout` says. A message has at most two, and its claim must outlast them.
const PATIENCE: Duration = Duration::from_secs(5 * 60);
const _: () = assert!(TURN.as_secs() + 2 * PATIENCE.as_secs() < crate::store::LEASE.as_secs());
/// A failure is tried once more only if it came, and asks for no longer a wait, than this.
const QUICK: Duration = Duration::from_secs(3);

pub struct Adviser {
    llm: Llm,
    outage: Mutex<Outage>,
    /// By this process. It stands for the day's tokens where there is no store.
    spent: AtomicU64,
}

/// The message that is asked about.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub message: &'a Message,
    pub config: &'a Config,
    /// The person for whom the message's source answers.
    pub owner: &'a Person,
    /// The store, and the message's `seq` in it. `classify` has none.
    pub stored: Option<(&'a Store, u64)>,
    pub receipts: &'a Receipts,
}

impl Adviser {
    pub fn new(llm: Option<&Llm>) -> Option<Self> {
        let llm = llm.filter(|llm| llm.config().triage || llm.config().wording)?;
        Some(Self { llm: llm.clone(), outage: Mutex::default(), spent: AtomicU64::new(0) })
    }

    /// Asks about what the verdict leaves open.
    pub async fn advise(&self, input: Input<'_>, verdict: &mut Verdict) -> Result<()> {
        let (Input { message, .. }, now) = (input, Utc::now());
        let open = Open::of(message, verdict);
        let is_asked =
            self.llm.config().triage && (open.is_any() || has_rival_times(message, verdict, input.owner, now));
        if is_asked
            && let Some(answer) = self.answer(input, &opinion::question(message), verdict).await?
            && let Some(opinion) = Opinion::read(&answer)
            && let Some(time) = opinion.apply(message, verdict, open, &self.llm.config().model)
        {
            choose_time(message, verdict, &time, input.owner, now);
        }
        Ok(())
    }

    pub async fn word(&self, input: Input<'_>, reply: &mut MailReply, verdict: &mut Verdict) -> Result<()> {
        if self.llm.config().wording {
            let answer = self.answer(input, &opening::question(input.message, &reply.text), verdict).await?;
            if let Some(words) = answer.as_ref().and_then(opening::read) {
                reply.text = opening::put(&words, &reply.text);
                verdict.reasons.push(Reason::new(Signal::LlmWorded, "The language model wrote the draft's opening."));
            }
        }
        Ok(())
    }

    /// The stored answer, or else a new one. Where there is none, the verdict is told why.
    async fn answer(&self, input: Input<'_>, question: &Question, verdict: &mut Verdict) -> Result<Option<Value>> {
        let mut kept = match input.stored {
            Some((store, seq)) => store.advice(seq).await?,
            None => Vec::new(),
        };
        let advice = if let Some(advice) = kept.iter().find(|advice| advice.question == question.name) {
            advice.clone()
        } else {
            let receipts = Receipts::default();
            let answer = self.ask_if_able(input, question, &receipts).await?;
            let advice = Advice { question: question.name.into(), answer, receipts: receipts.take() };
            if let Some((store, seq)) = input.stored.filter(|_| !advice.receipts.is_empty()) {
                kept.push(advice.clone());
                store.keep_advice(seq, &kept, Utc::now()).await?;
            }
            advice
        };
        input.receipts.extend(advice.receipts);
        let explain = |why: &String| {
            verdict
                .reasons
                .push(Reason::new(Signal::LlmSilent, format!("The language model gave no {}: {why}.", question.name)));
        };
        Ok(advice.answer.inspect_err(explain).ok())
    }

    async fn ask_if_able(
        &self,
        input: Input<'_>,
        question: &Question,
        receipts: &Receipts,
    ) -> Result<Result<Value, String>> {
        if let Some(why) = self.outage().reason(Instant::now()) {
            return Ok(Err(why));
        }
        let day = Utc::now().with_timezone(&input.config.owner.timezone).date_naive();
        let spent = match input.stored {
            Some((store, _)) => store.tokens_spent(day).await?,
            None => self.spent.load(Ordering::Relaxed),
        };
        let budget = self.llm.config().daily_tokens;
        if spent >= budget {
            let why =
                format!("today's {budget} tokens are spent; to go on before midnight, raise `daily_tokens` in [llm]");
            self.alert(input, day, "is over its daily budget", &why).await?;
            return Ok(Err(why));
        }

        let mut tokens = 0;
        let asked = tokio::time::timeout(PATIENCE, ask(&self.llm, question, receipts, &mut tokens)).await;
        let asked = asked.unwrap_or_else(|_| Err(Failure::transient("no answer came in 5 minutes")));
        self.spent.fetch_add(tokens.into(), Ordering::Relaxed);
        if let Some((store, _)) = input.stored.filter(|_| tokens > 0) {
            store.spend_tokens(day, tokens, Utc::now()).await?;
        }
        let began = self.outage().note(asked.as_ref().err(), Instant::now());
        if let (true, Err(failure)) = (began, &asked) {
            let trouble = match failure.kind {
                FailureKind::Blocked => "is refused",
                FailureKind::Permanent => "gives no usable answers",
                FailureKind::Transient | FailureKind::Unknown => "is down",
            };
            self.alert(input, day, trouble, &failure.text).await?;
        }
        Ok(asked.map_err(|failure| failure.text))
    }

    /// The day is in the alert's id, so that neither a restart, a second node nor a model that flaps repeats it.
    async fn alert(&self, input: Input<'_>, day: NaiveDate, trouble: &str, why: &str) -> Result<()> {
        let subject = format!("The language model {trouble}");
        let occasion = format!("{subject} {day}");
        if self.outage().has_told(&occasion) {
            return Ok(());
        }
        let summary = format!("Triage carries on without it, and tries it again by itself. The cause: {why}");
        tracing::warn!("{subject}. {summary}");
        if let Some((store, _)) = input.stored {
            let cause = store.keys().hash("alert", &occasion);
            let alert = Alert { cause: cause.as_str(), about: "llm", priority: Priority::Normal, subject, summary };
            store.plan(alert.to(input.config.team_channels()), Utc::now()).await?;
        }
        self.outage().told(occasion);
        Ok(())
    }

    fn outage(&self) -> MutexGuard<'_, Outage> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tries twice at most. An answer that does not fit the question is a `Permanent` failure.
async fn ask(llm: &Llm, question: &Question, receipts: &Receipts, tokens: &mut u32) -> Result<Value, Failure> {
    let request = Request {
        system: question.instructions.into(),
        turns: vec![Turn::user(&question.text)],
        schema: Some(question.schema.clone()),
        ..Request::default()
    };
    let mut complete = async || {
        let completion = llm.complete(&request, receipts).await?;
        *tokens = tokens.saturating_add(completion.usage.total().try_into().unwrap_or(u32::MAX));
        Ok::<_, Failure>(completion)
    };
    let started = Instant::now();
    match complete().await {
        Ok(completion) => match checked(&completion, question) {
            Err(_) if matches!(completion.stop, Stop::Done | Stop::ToolCalls) => {}
            answer => return answer,
        },
        Err(failure) => {
            let wait = failure.retry_after.unwrap_or(Duration::from_millis(250));
            let quick = QUICK.min(llm.config().timeout);
            if failure.kind != FailureKind::Transient || started.elapsed() >= quick || wait > QUICK {
                return Err(failure);
            }
            tokio::time::sleep(wait).await;
        }
    }
    checked(&complete().await?, question)
}

fn checked(completion: &Completion, question: &Question) -> Result<Value, Failure> {
    match completion.stop {
        Stop::Length => Err(Failure::permanent("its answer was cut off; raise `max_tokens` in [llm]")),
        Stop::Filtered => Err(Failure::permanent("its provider's filter refused the text")),
        Stop::Done | Stop::ToolCalls => (completion.json().and_then(|answer| (question.check)(&answer)))
            .ok_or_else(|| Failure::permanent("its answer did not have the form that was asked for")),
    }
}
