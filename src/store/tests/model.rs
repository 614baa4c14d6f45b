//! Random histories, played on the store and on a model that is a plain list.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;

use super::{Fixture, account, at};
use crate::domain::action::{Action, ActionState, Destination, Effect, Intent, Letter, Mode};
use crate::domain::failure::Failure;
use crate::domain::id::{self, NotificationId};
use crate::domain::message::{Contact, Defect, Unreadable};
use crate::domain::notification::{Notification, NotificationKind};
use crate::fuzz::seeded;
use crate::store::{BatchSettings, Conclusion, Dispatched, LEASE, LeaseLost, Scope};

/// Long enough for every lease and backoff to end.
const LONG: i64 = LEASE.as_secs().cast_signed();

#[derive(Debug, Clone)]
enum Step {
    /// Messages or intents by number, so that some are repeats.
    Add(Vec<u8>),
    Claim(usize),
    /// One of the leases that are out, which may have lapsed.
    Finish(Index, Vec<End>),
    Restart,
    Wait,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum End {
    Done,
    Refused,
    Transient,
    Unanswered,
    Untried,
}

fn histories() -> impl Strategy<Value = (bool, Vec<Step>)> {
    let ends = select(vec![End::Done, End::Done, End::Refused, End::Transient, End::Unanswered, End::Untried]);
    let step = prop_oneof![
        3 => vec(0..16_u8, 1..4).prop_map(Step::Add),
        4 => (1..4_usize).prop_map(Step::Claim),
        3 => (any::<Index>(), vec(ends, 3)).prop_map(|(lease, ends)| Step::Finish(lease, ends)),
        1 => Just(Step::Restart),
        1 => Just(Step::Wait),
    ];
    (any::<bool>(), vec(step, 10..40))
}

/// The histories share a database, and each has names of its own.
fn check(play: impl AsyncFn(&Fixture, bool, Vec<Step>)) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _context = runtime.enter();
    for fixture in [runtime.block_on(Fixture::sqlite()), runtime.block_on(Fixture::postgres())] {
        let played = TestRunner::new(seeded(12)).run(&histories(), |(variant, steps)| {
            runtime.block_on(play(&fixture, variant, steps));
            Ok(())
        });
        played.unwrap();
        runtime.block_on(fixture.ledger());
    }
}

/// A message or an action in the model. `Ready` stands for a queued message too.
struct Item {
    number: u8,
    state: ActionState,
    attempts: u64,
    lease: Option<usize>,
    due: i64,
}

/// Returns how many were new.
fn add(items: &mut Vec<Item>, numbers: &[u8]) -> usize {
    let before = items.len();
    for &number in numbers {
        if items.iter().all(|item| item.number != number) {
            items.push(Item { number, state: ActionState::Ready, attempts: 0, lease: None, due: 0 });
        }
    }
    items.len() - before
}

fn ready(items: &mut [Item]) -> impl Iterator<Item = &mut Item> {
    items.iter_mut().filter(|item| item.state == ActionState::Ready)
}

/// The items of a lease, unless it has lost any.
fn held(items: &mut [Item], lease: usize, count: usize) -> Option<Vec<&mut Item>> {
    Some(ready(items).filter(|item| item.lease == Some(lease)).collect::<Vec<_>>()).filter(|held| held.len() == count)
}

#[test]
fn the_queue_behaves_as_its_model() {
    check(async |fixture, two_accounts, steps| {
        let (store, names) = (&fixture.store, [id::random(), id::random()]);
        let (mut queues, mut leases, mut now) = ([Vec::new(), Vec::new()], Vec::new(), 0);
        for (turn, step) in steps.into_iter().enumerate() {
            let side = usize::from(two_accounts) * (turn % 2);
            match step {
                Step::Add(numbers) => {
                    let texts: Vec<_> = numbers.iter().map(u8::to_string).collect();
                    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
                    assert_eq!(fixture.take_in(&names[side], &texts).await, add(&mut queues[side], &numbers));
                }
                Step::Claim(_) => {
                    let mut expected = Vec::<(String, u64)>::new();
                    for item in ready(&mut queues[side]) {
                        let alone = item.attempts > 0 || expected.first().is_some_and(|first| first.1 > 0);
                        if item.due > now || (alone && !expected.is_empty()) {
                            break;
                        }
                        expected.push((item.number.to_string(), item.attempts));
                        (item.attempts, item.lease, item.due) = (item.attempts + 1, Some(turn), now + LONG);
                    }
                    let lease = store.claim_messages(&account(&names[side]), at(now)).await.unwrap();
                    let claimed = lease.iter().flat_map(|lease| &lease.items);
                    let claimed =
                        claimed.map(|queued| (String::from_utf8_lossy(&queued.raw).into(), queued.unfinished));
                    assert_eq!(claimed.collect::<Vec<_>>(), expected);
                    leases.extend(lease.map(|lease| (turn, side, lease)));
                }
                Step::Finish(which, _) if !leases.is_empty() => {
                    let (turn, side, lease) = leases.remove(which.index(leases.len()));
                    let outcome = Err(Unreadable { defect: Defect::Malformed, text: String::new() });
                    let conclusions =
                        vec![
                            Conclusion { sender: None, from: None, subject: None, details: None, outcome };
                            lease.items.len()
                        ];
                    let held = held(&mut queues[side], turn, lease.items.len());
                    let setting = BatchSettings { mode: Mode::Act, raise_at: at(now) };
                    let finished = store.finish_messages(lease, conclusions, setting, at(now)).await;
                    assert_eq!(finished.map_err(|error| error.is::<LeaseLost>()), held.as_ref().map(drop).ok_or(true));
                    held.into_iter().flatten().for_each(|item| item.state = ActionState::Done);
                }
                Step::Finish(..) => {}
                Step::Restart => {
                    store.resume(&fixture.lock, at(now)).await.unwrap();
                    queues.iter_mut().flatten().for_each(|item| (item.lease, item.due) = (None, 0));
                }
                Step::Wait => now += LONG,
            }
            let waiting = store.waiting_accounts().await.unwrap();
            assert_eq!(waiting.contains(&account(&names[side])), ready(&mut queues[side]).next().is_some());
        }
    });
}

fn thread(number: u8) -> u8 {
    number % 4
}

fn intent(name: &str, number: u8, to: &Destination) -> Intent {
    let (cause, text) = (format!("{name} {number}"), String::from("Hello"));
    let action = if let Destination::Correspondent(_) = to {
        let to = Contact { name: None, address: "lee@example.org".into() };
        Action::Letter {
            letter: Letter { to, subject: text.clone(), text, html: None, calendar: None, unsubscribe: None },
        }
    } else {
        let id = NotificationId::derive(&[&cause]);
        Action::Alert { notification: Notification::new(id, NotificationKind::Alert, name, text.clone(), text) }
    };
    Intent::new(&cause, None, to.clone(), &thread(number).to_string(), action)
}

#[test]
fn the_outbox_behaves_as_its_model() {
    check(async |fixture, to_correspondent, steps| {
        let (store, name) = (&fixture.store, id::random());
        let to = if to_correspondent {
            Destination::Correspondent(account(&name))
        } else {
            Destination::Channel(name.clone())
        };
        let may_have_run = if to_correspondent { ActionState::Unknown } else { ActionState::Ready };
        let id_of = |item: &Item| intent(&name, item.number, &to).id;
        let (mut items, mut leases, mut now) = (Vec::new(), Vec::new(), 0);
        for (turn, step) in steps.into_iter().enumerate() {
            match step {
                Step::Add(mut numbers) => {
                    numbers.sort_unstable();
                    numbers.dedup();
                    store.plan(numbers.iter().map(|&n| intent(&name, n, &to)).collect(), at(now)).await.unwrap();
                    add(&mut items, &numbers);
                }
                // A destination has one dispatcher, who claims again only when the last claim is over.
                Step::Claim(_) if ready(&mut items).any(|item| item.lease.is_some() && item.due > now) => {}
                Step::Claim(limit) => {
                    ready(&mut items).filter(|item| item.lease.is_some()).for_each(|item| item.state = may_have_run);
                    let (mut threads, mut expected) = (std::collections::HashSet::new(), Vec::new());
                    let firsts = ready(&mut items).filter(|item| threads.insert(thread(item.number)));
                    for item in firsts.filter(|item| item.due <= now).take(limit) {
                        expected.push((id_of(item), item.attempts > 0));
                        (item.attempts, item.lease, item.due) = (item.attempts + 1, Some(turn), now + LONG);
                    }
                    let lease = store.claim_actions(&to, &Scope::All, limit, at(now)).await.unwrap();
                    let claimed = lease.iter().flat_map(|lease| &lease.items).map(|one| (one.id.clone(), one.again));
                    assert_eq!(claimed.collect::<Vec<_>>(), expected);
                    leases.extend(lease.map(|lease| (turn, lease)));
                }
                Step::Finish(which, ends) if !leases.is_empty() => {
                    let (turn, lease) = leases.remove(which.index(leases.len()));
                    let outcomes =
                        lease.items.iter().cloned().zip(&ends).filter_map(|(one, end)| Some((one, outcome(*end)?)));
                    let groups = vec![Dispatched { outcomes: outcomes.collect(), receipts: Vec::new() }];
                    let held = held(&mut items, turn, lease.items.len());
                    let finished = store.finish_actions(lease, groups, at(now)).await;
                    // The model is of single actions, and not of a destination's shared backoff.
                    store.writer.fetch("DELETE FROM outages", Vec::new()).await.unwrap();
                    assert_eq!(finished.map_err(|error| error.is::<LeaseLost>()), held.as_ref().map(drop).ok_or(true));
                    for (item, end) in held.into_iter().flatten().zip(ends) {
                        (item.lease, item.due) = (None, now + 1);
                        match end {
                            End::Done => item.state = ActionState::Done,
                            End::Refused => item.state = ActionState::Failed,
                            End::Transient => {}
                            End::Unanswered => item.state = may_have_run,
                            End::Untried => (item.attempts, item.due) = (item.attempts - 1, 0),
                        }
                    }
                }
                Step::Finish(..) => {}
                Step::Restart => {
                    store.resume(&fixture.lock, at(now)).await.unwrap();
                    ready(&mut items).filter(|item| item.lease.is_some()).for_each(|item| item.state = may_have_run);
                    items.iter_mut().for_each(|item| (item.lease, item.due) = (None, 0));
                }
                Step::Wait => now += LONG,
            }
            let stored = store.actions(&items.iter().map(id_of).collect::<Vec<_>>()).await.unwrap();
            for item in &items {
                let id = id_of(item);
                assert_eq!(stored.iter().find(|action| action.id == id).map(|action| action.state), Some(item.state));
            }
        }
    });
}

fn outcome(end: End) -> Option<Result<Effect, Failure>> {
    match end {
        End::Done => Some(Ok(Effect::Delivered)),
        End::Refused => Some(Err(Failure::permanent("never"))),
        End::Transient => Some(Err(Failure::transient("later"))),
        End::Unanswered => Some(Err(Failure::unknown("no answer"))),
        End::Untried => None,
    }
}
