//! Moving mail between the inbox and the archive: look, move, and look again.

use super::{Direction, Driver, Folder, Found, LOOKS, Mailbox, Moves, Moving, Sought, pauses, wait};
use crate::connector::Outcome;
use crate::domain::action::{Effect, Skip};
use crate::domain::failure::Failure;
use crate::domain::id::{ActionId, MessageId};
use crate::domain::place::Place;
use crate::evidence::receipt::Receipts;

pub struct Move<'a> {
    pub action: &'a ActionId,
    pub message: &'a MessageId,
    pub place: &'a Place,
    /// An earlier attempt may have taken effect.
    pub again: bool,
    /// Why it must stay in the inbox, if it is still there.
    pub stay: Option<Skip>,
}

/// One mail on its way.
struct Trip<'a> {
    order: &'a Move<'a>,
    /// The mail in the folder that it leaves, as the last look saw it.
    from: Option<Found>,
    /// The mail in the folder that it goes to.
    to: Option<Found>,
    /// Where to look for it in each of the two.
    from_place: Place,
    to_place: Place,
    outcome: Option<Outcome>,
}

struct Transfer<'a> {
    driver: Box<dyn Driver + 'a>,
    direction: Direction,
    trips: Vec<Trip<'a>>,
}

impl Mailbox<'_> {
    /// One outcome for each move, in order. An `Err` for the whole stands for each of them.
    pub async fn transfer(
        self,
        direction: Direction,
        moves: &[Move<'_>],
        receipts: &Receipts,
    ) -> Result<Vec<Outcome>, Failure> {
        let driver = self.0.connect(receipts).await?;
        let abilities = driver.abilities();
        let how = if direction == Direction::ToArchive { abilities.archives } else { abilities.restores };
        if how == Moves::Never {
            return Ok(vec![Ok(Effect::Skipped(Skip::Unsupported)); moves.len()]);
        }
        let mut transfer = Transfer { driver, direction, trips: moves.iter().map(Trip::new).collect() };
        transfer.look_before(how).await?;
        transfer.carry().await?;
        transfer.read_back().await?;
        Ok(transfer.trips.into_iter().map(Trip::end).collect())
    }
}

impl Transfer<'_> {
    /// Settles the moves that are done already, and those that are no longer right to do.
    async fn look_before(&mut self, how: Moves) -> Result<(), Failure> {
        let ((from, to), archiving) = (self.direction.ends(), self.direction == Direction::ToArchive);
        // After an earlier attempt, a slow service may show the mail in neither folder for a while.
        let repeated = self.trips.iter().any(|trip| trip.order.again);
        for pause in pauses(self.looks(if repeated { LOOKS } else { 2 })) {
            if !self.trips.iter().any(Trip::is_unseen) {
                break;
            }
            wait(pause).await;
            self.look(from, Trip::is_unseen).await?;
            let may_have_arrived = |trip: &Trip<'_>| match trip.from {
                Some(_) => trip.order.again && how == Moves::ByCopy,
                None => trip.order.again || !archiving,
            };
            self.look(to, |trip| trip.to.is_none() && may_have_arrived(trip)).await?;
        }
        for trip in self.trips.iter_mut().filter(|trip| trip.outcome.is_none()) {
            trip.outcome = trip.without_moving(archiving).map(Ok);
        }
        Ok(())
    }

    async fn carry(&mut self) -> Result<(), Failure> {
        let open: Vec<_> = self.trips.iter_mut().filter(|trip| trip.outcome.is_none()).collect();
        if open.is_empty() {
            return Ok(());
        }
        let moving: Vec<_> = open.iter().map(|trip| trip.moving()).collect();
        let moved = self.driver.move_many(self.direction, &moving).await?;
        for (trip, moved) in open.into_iter().zip(moved) {
            trip.to = None;
            match moved {
                Ok(Ok(place)) => trip.to_place = place.unwrap_or_else(|| trip.from_place.clone()),
                Ok(Err(skip)) => trip.outcome = Some(Ok(Effect::Skipped(skip))),
                Err(failure) => trip.outcome = Some(Err(failure)),
            }
        }
        Ok(())
    }

    /// The service's yes proves nothing: this very mail must be in the new folder, and no longer in the old one.
    async fn read_back(&mut self) -> Result<(), Failure> {
        let (from, to) = self.direction.ends();
        if from == Folder::Archive && self.driver.abilities().archive_holds_all {
            self.trips.iter_mut().for_each(|trip| trip.from = None);
        }
        for pause in pauses(self.looks(LOOKS)) {
            if !self.trips.iter().any(|trip| trip.outcome.is_none() && (trip.to.is_none() || trip.from.is_some())) {
                break;
            }
            wait(pause).await;
            self.look(to, |trip| trip.to.is_none()).await?;
            self.look(from, |trip| trip.from.is_some()).await?;
        }
        Ok(())
    }

    /// Looks in one folder for the unsettled mails that are `wanted`.
    async fn look(&mut self, folder: Folder, wanted: impl Fn(&Trip<'_>) -> bool) -> Result<(), Failure> {
        let is_target = folder == self.direction.ends().1;
        let trips: Vec<_> = self.trips.iter_mut().filter(|trip| trip.outcome.is_none() && wanted(trip)).collect();
        if trips.is_empty() {
            return Ok(());
        }
        let sought: Vec<_> = trips.iter().map(|trip| trip.sought(is_target)).collect();
        let found = self.driver.find(folder, &sought).await?;
        for (trip, found) in trips.into_iter().zip(found) {
            match found {
                Ok(found) if is_target => trip.to = found,
                Ok(Some(found)) => (trip.from_place, trip.from) = (found.place.clone(), Some(found)),
                Ok(None) => trip.from = None,
                Err(failure) => trip.outcome = Some(Err(failure)),
            }
        }
        Ok(())
    }

    fn looks(&self, if_it_lags: u32) -> u32 {
        if self.driver.abilities().lags { if_it_lags } else { 1 }
    }
}

impl<'a> Trip<'a> {
    fn new(order: &'a Move<'a>) -> Self {
        let (from_place, to_place) = (order.place.clone(), order.place.clone());
        Self { order, from: None, to: None, from_place, to_place, outcome: None }
    }
}

impl Trip<'_> {
    fn is_unseen(trip: &Trip<'_>) -> bool {
        trip.outcome.is_none() && trip.from.is_none() && trip.to.is_none()
    }

    fn sought(&self, in_target: bool) -> Sought<'_> {
        let place = if in_target { &self.to_place } else { &self.from_place };
        Sought { message: self.order.message, place, moved_by: in_target.then_some(self.order.action) }
    }

    fn moving(&self) -> Moving<'_> {
        let copy = self.to.as_ref().map(|copy| &copy.place);
        Moving { action: self.order.action, message: self.order.message, place: &self.from_place, copy }
    }

    /// How the move ends, if the first look shows that nothing is to be done.
    fn without_moving(&self, archiving: bool) -> Option<Effect> {
        let skip = match (&self.from, &self.to) {
            (None, Some(arrived)) => return Some(Effect::Moved(arrived.place.clone())),
            (None, None) => Some(Skip::Moved),
            (Some(_), _) if !archiving => None,
            (Some(mail), _) if mail.flagged => self.order.stay.or(Some(Skip::Flagged)),
            // With a copy made, only finishing the move leaves the mail in one place, and a mark for deletion is ours.
            (Some(_), Some(_)) => None,
            (Some(mail), None) => self.order.stay.or(mail.deleted.then_some(Skip::Moved)),
        };
        skip.map(Effect::Skipped)
    }

    fn end(self) -> Outcome {
        match (self.outcome, self.from, self.to) {
            (Some(outcome), ..) => outcome,
            (None, None, Some(arrived)) => Ok(Effect::Moved(arrived.place)),
            (None, Some(_), _) => Err(Failure::transient("the mailbox said yes, but the mail has not left")),
            (None, None, None) => {
                Err(Failure::transient("the mailbox said yes, but the mail is not yet where it was moved to"))
            }
        }
    }
}
