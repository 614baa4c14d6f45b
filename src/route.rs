//! Which channels hear of a message.

use crate::action::Destination;
use crate::message::{EventType, Message};
use crate::verdict::Label;

/// A message matches when it meets every condition that is given, and a condition by any of its values.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Route {
    pub sources: Vec<String>,
    pub event_types: Vec<EventType>,
    pub labels: Vec<Label>,
    /// GitHub's actions.
    pub actions: Vec<String>,
    pub channels: Vec<String>,
}

impl Route {
    fn matches(&self, source: &str, message: &Message, label: Label) -> bool {
        fn allows<T>(values: &[T], is: impl Fn(&T) -> bool) -> bool {
            values.is_empty() || values.iter().any(is)
        }
        allows(&self.sources, |name| name == source)
            && allows(&self.event_types, |event_type| *event_type == message.event_type)
            && allows(&self.labels, |wanted| *wanted == label)
            && allows(&self.actions, |action| message.pull_request.as_ref().is_some_and(|pull| pull.action == *action))
    }
}

/// The channels that the message names itself, else those of every route that it matches. None when nothing says.
pub fn channels(routes: &[Route], source: &str, message: &Message, label: Label) -> Option<Vec<Destination>> {
    let matching: Vec<_> = routes.iter().filter(|route| route.matches(source, message, label)).collect();
    let mut names = match (message.channels.as_slice(), matching.as_slice()) {
        ([], []) => return None,
        ([], routes) => routes.iter().flat_map(|route| route.channels.clone()).collect(),
        (own, _) => own.to_vec(),
    };
    names.sort();
    names.dedup();
    Some(names.into_iter().map(Destination::Channel).collect())
}
