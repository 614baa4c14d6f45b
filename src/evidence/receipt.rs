//! The record of one outside call.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use chrono::{DateTime, SubsecRound, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::id::Literal;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub service: Literal,
    /// The command or the route's template, never its arguments.
    pub route: Literal,
    pub at: DateTime<Utc>,
    pub millis: u64,
    pub outcome: CallOutcome,
    /// The HTTP or SMTP status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The service's error code, where it is one that Postroom knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Literal>,
    pub provenance: Provenance,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CallOutcome {
    Ok,
    /// The service answered, and said no.
    Refused,
    /// The connection failed, or the deadline passed.
    NoAnswer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Provenance {
    /// Over publicly verified TLS, to a service outside this machine and its private network.
    Provider,
    Local,
}

/// Gathers receipts until the transaction that records their outcome.
#[derive(Debug, Clone, Default)]
pub struct Receipts(Arc<Mutex<Vec<Receipt>>>);

impl Receipts {
    pub fn begin(&self, service: &'static str, route: &'static str) -> Call {
        let receipt = Receipt {
            service: service.into(),
            route: route.into(),
            at: Utc::now().trunc_subsecs(3),
            millis: 0,
            outcome: CallOutcome::NoAnswer,
            status: None,
            code: None,
            provenance: Provenance::Local,
        };
        Call { receipts: self.clone(), started: Instant::now(), receipt }
    }

    pub fn extend(&self, receipts: Vec<Receipt>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(receipts);
    }

    pub fn take(&self) -> Vec<Receipt> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A call under way. Dropping it files the receipt, so an early return or a deadline leaves one too.
#[derive(Debug)]
pub struct Call {
    receipts: Receipts,
    started: Instant,
    pub receipt: Receipt,
}

impl Call {
    pub fn answered(&mut self, ok: bool) {
        self.receipt.outcome = if ok { CallOutcome::Ok } else { CallOutcome::Refused };
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.receipt.millis = self.started.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        self.receipts.0.lock().unwrap_or_else(PoisonError::into_inner).push(self.receipt.clone());
    }
}
