//! Only a real question proves the key, the model's name and the credit. These hold nobody's mail.

use crate::connector::Checks;
use crate::connector::llm::Llm;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::message::{EventType, Message};
use crate::domain::verdict::Label;
use crate::triage::opinion::{self, Opinion};

/// Several, since a weak model gives one label to everything.
const SAMPLES: [(&str, Label); 3] = [
    ("My order 48213 arrived broken, and I want my money back.", Label::Complaint),
    ("Thank you for the photos. They came out well.", Label::Other),
    ("Could we meet on Thursday at 9?", Label::Meeting),
];

pub async fn check(llm: &Llm, checks: &mut Checks) -> Result<(), Failure> {
    let config = llm.config();
    if let Some(notice) = config.fallback_notice() {
        checks.begin("provider");
        checks.warn(notice);
    }
    checks.begin("answer");
    let (receipts, mut tokens) = (checks.receipts(), 0);
    let model = format!("{} at {}", config.model, config.base_url.host_str().unwrap_or_default());
    for (text, label) in SAMPLES {
        let question = opinion::question(&Message::new(EventType::WebMessage, text));
        let doubt = match super::ask(llm, &question, &receipts, &mut tokens).await {
            Ok(answer) if Opinion::read(&answer).is_some_and(|opinion| opinion.label == label) => continue,
            Ok(_) => format!("it does not label “{text}” {label}; choose a stronger model"),
            Err(failure) if failure.kind == FailureKind::Permanent && tokens > 0 => failure.text,
            Err(failure) => return Err(failure),
        };
        checks.warn(format!("{model} answers, but {doubt}"));
        return Ok(());
    }
    checks.pass(format!("{model} labelled {} samples rightly, for {tokens} tokens", SAMPLES.len()));
    Ok(())
}
