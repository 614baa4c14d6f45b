//! The iTIP REPLY to an invitation (RFC 5546 §3.2.3).

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::Invitation;
use super::ics::{Component, Property, escape};
use super::series::{is_instance, sequence};
use crate::domain::verdict::Answer;

impl Invitation {
    /// `None` when there is no answer, `address` is not an attendee, or the invitation lacks what a REPLY must repeat.
    pub fn reply(&self, address: &str, answer: Answer, now: DateTime<Utc>) -> Option<String> {
        let status = match answer {
            Answer::Accept => "ACCEPTED",
            Answer::Decline => "DECLINED",
            Answer::Unknown => return None,
        };
        // A REPLY is an attendee's. The organiser takes up a counter-proposal by moving the meeting in their calendar.
        let main = self.events().next().filter(|_| !self.is_counter)?;
        let is_replier =
            |attendee: &&Property| attendee.person().is_some_and(|person| person.address.eq_ignore_ascii_case(address));
        let mut attendee = main.all("ATTENDEE").find(is_replier)?.clone();
        attendee.parameters.retain(|(name, _)| name == "CN" || name == "EMAIL");
        attendee.parameters.insert(0, ("PARTSTAT".into(), status.into()));

        // Without RECURRENCE-ID, one VEVENT answers the whole series.
        let answered = self.events().take(if is_instance(main) { usize::MAX } else { 1 });
        let mut events = answered.map(|event| answer_to(event, &attendee, now)).collect::<Option<Vec<_>>>()?;
        let zones = self.zones_for(&mut events)?;

        let mut calendar = Component::new("VCALENDAR", 0);
        calendar.properties = vec![
            Property::new("VERSION", "2.0"),
            Property::new("PRODID", "-//Postroom//Postroom//EN"),
            Property::new("METHOD", "REPLY"),
        ];
        calendar.children = zones.into_iter().chain(events).collect();
        let mut text = String::new();
        calendar.write(&mut text);
        Some(text)
    }

    /// The VTIMEZONEs that `events` need. A time whose zone the invitation only named is rewritten in UTC.
    fn zones_for(&self, events: &mut [Component]) -> Option<Vec<Component>> {
        let defined: BTreeMap<_, _> =
            self.calendar.children("VTIMEZONE").filter_map(|zone| Some((zone.text("TZID")?, zone))).collect();
        let mut used = BTreeMap::new();
        self.with_timeline(|timeline| {
            for property in events.iter_mut().flat_map(|event| &mut event.properties) {
                let Some(name) = property.parameter("TZID") else { continue };
                if let Some((name, zone)) = defined.get_key_value(name) {
                    used.insert(name, *zone);
                    continue;
                }
                if property.value.contains(['T', 't']) {
                    property.value = in_utc(timeline.instant(property).ok()?);
                }
                property.parameters.retain(|(name, _)| name != "TZID");
            }
            Some(used.into_values().cloned().collect())
        })
    }
}

fn answer_to(event: &Component, attendee: &Property, now: DateTime<Utc>) -> Option<Component> {
    let mut answer = Component::new("VEVENT", 0);
    answer.properties = vec![
        Property::new("UID", event.get("UID").map(|uid| uid.value.trim()).filter(|uid| !uid.is_empty())?),
        Property::new("SEQUENCE", sequence(event).to_string()),
        Property::new("DTSTAMP", in_utc(now)),
        event.get("ORGANIZER")?.clone(),
        attendee.clone(),
    ];
    let times = [event.get("RECURRENCE-ID"), event.get("DTSTART"), event.get("DTEND").or(event.get("DURATION"))];
    answer.properties.extend(times.into_iter().flatten().cloned());
    answer.properties.extend(event.text("SUMMARY").map(|summary| Property::new("SUMMARY", escape(&summary))));
    Some(answer)
}

fn in_utc(time: DateTime<Utc>) -> String {
    time.format("%Y%m%dT%H%M%SZ").to_string()
}
