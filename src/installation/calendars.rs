//! Reading a person's calendars, and keeping the health of each.

use std::sync::Arc;

use chrono::Utc;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::Postroom;
use crate::connector::{Calendar, Configured, Source};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::person::Person;
use crate::evidence::receipt::Receipts;
use crate::meeting::calendar::{Busy, Span};
use crate::store::Store;

/// One reading of a person's calendars, which serves every request within its window.
pub struct Availability {
    pub window: Span,
    pub busy: Result<Vec<Busy>, Failure>,
    /// The calls that no entry of the ledger has yet.
    pub receipts: Receipts,
}

impl Availability {
    pub fn may_pass(&self) -> bool {
        self.busy.as_ref().is_err_and(|failure| matches!(failure.kind, FailureKind::Transient | FailureKind::Unknown))
    }

    pub fn is_refused(&self) -> bool {
        self.busy.as_ref().is_err_and(|failure| failure.kind == FailureKind::Permanent)
    }

    /// None if a reading for that window alone could say more. One faulty event spoils only the windows it lies in.
    pub fn within(&self, window: Span) -> Option<Result<Vec<Busy>, Failure>> {
        let covers = self.window.start <= window.start && window.end <= self.window.end;
        let overlapping = |busy: Vec<Busy>| busy.into_iter().filter(|busy| busy.span.overlaps(window)).collect();
        (covers && !self.is_refused()).then(|| self.busy.clone().map(overlapping))
    }
}

impl Postroom {
    /// None if the person has no calendar, and the source has none of its own. It borrows nothing, so a reading that
    /// is slow can be handed on.
    pub fn read_calendars(
        &self,
        source: Option<&Configured<dyn Source>>,
        person: &Person,
        window: Span,
    ) -> Option<BoxFuture<'static, Availability>> {
        let mut calendars: Vec<_> =
            self.connectors.calendars_of(person).map(|it| (it.name.clone(), it.connector.clone(), true)).collect();
        if calendars.is_empty() {
            let source = source?;
            calendars.push((source.name.clone(), source.connector.clone().calendar()?, false));
        }
        let (store, person, receipts) = (self.store.clone(), person.clone(), Receipts::default());
        let reading = async move {
            let each = calendars.into_iter().map(|calendar| read(&store, calendar, &person, window, &receipts));
            let busy = join_all(each).await.into_iter().collect::<Result<Vec<_>, _>>().map(|busy| busy.concat());
            Availability { window, busy, receipts }
        };
        Some(reading.boxed())
    }
}

/// A calendar is given by its name, its connector, and whether the configuration lists it.
pub async fn read(
    store: &Store,
    (name, calendar, is_listed): (String, Arc<dyn Calendar>, bool),
    person: &Person,
    window: Span,
    receipts: &Receipts,
) -> Result<Vec<Busy>, Failure> {
    let busy = calendar.busy(window, person, receipts).await;
    // Many mail accounts have no calendar at all, and nobody has said that this one does.
    let failure = busy.as_ref().err().filter(|failure| is_listed || failure.kind != FailureKind::Permanent);
    if let Err(error) = store.note_calendar(&name, failure, Utc::now()).await {
        tracing::error!("cannot record the health of calendar {name}: {error:#}");
    }
    busy
}
