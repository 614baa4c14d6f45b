//! The fuzz target for a server's multistatus answers.

use super::xml::multistatus;
use crate::fuzz::{Target, bytes};

const EVENTS: &str = r#"<multistatus xmlns="DAV:" xmlns:C="urn:ietf:params:xml:ns:caldav"><response>
    <href>/calendars/sam/work/review.ics</href><propstat><prop a='>'><!-- <b> --><C:calendar-data>
    <![CDATA[BEGIN:VCALENDAR <br> END:VCALENDAR]]></C:calendar-data></prop>
    <status>HTTP/1.1 200 OK</status></propstat></response></multistatus>"#;
const COLLECTION: &str = r#"<multistatus xmlns="DAV:" xmlns:C="urn:ietf:params:xml:ns:caldav"><response>
    <href>/a/</href><propstat><prop><resourcetype><C:calendar/></resourcetype><displayname>Work</displayname>
    <current-user-principal><href>/sam/</href></current-user-principal>
    <C:calendar-home-set><href>/calendars/</href></C:calendar-home-set>
    <C:supported-calendar-component-set><C:comp name="VEVENT"/></C:supported-calendar-component-set>
    </prop><status>HTTP/1.1 200 OK</status></propstat></response></multistatus>"#;

pub const CALDAV: Target = Target {
    name: "caldav",
    samples: || bytes([EVENTS, COLLECTION]),
    words: "<a>|</a>|<a b='|'>|/>|<!--|-->|<![CDATA[|]]>|<?|?>|<!DOCTYPE |&#x|&amp;",
    check: |body| multistatus(body).is_some(),
};
