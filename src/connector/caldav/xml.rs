//! The bodies of CalDAV's requests, and its multistatus answers (RFC 4918 §13). Elements are matched by namespace.

use roxmltree::{Document, Node, ParsingOptions};

use crate::meeting::calendar::Span;

const DAV: &str = "DAV:";
const CALDAV: &str = "urn:ietf:params:xml:ns:caldav";
const MAX_NODES: u32 = 1_000_000;
/// A multistatus is about seven deep, and the parser recurses.
const MAX_DEPTH: usize = 64;

/// One request serves each step of discovery, since a server reports the properties that a resource lacks.
pub const PROPFIND: &str = r#"<?xml version="1.0" encoding="utf-8"?>
<D:propfind xmlns:D="DAV:" xmlns:C="urn:ietf:params:xml:ns:caldav"><D:prop>
<D:resourcetype/><D:displayname/><D:current-user-principal/><C:calendar-home-set/>
<C:supported-calendar-component-set/><C:schedule-calendar-transp/>
</D:prop></D:propfind>"#;

/// It does not ask the server to expand a series, since not all do.
pub fn query(window: Span) -> String {
    let [start, end] = [window.start, window.end].map(|time| time.format("%Y%m%dT%H%M%SZ"));
    format!(
        r#"<?xml version="1.0" encoding="utf-8"?>
<C:calendar-query xmlns:D="DAV:" xmlns:C="{CALDAV}"><D:prop><D:getetag/><C:calendar-data/></D:prop>
<C:filter><C:comp-filter name="VCALENDAR"><C:comp-filter name="VEVENT">
<C:time-range start="{start}" end="{end}"/>
</C:comp-filter></C:comp-filter></C:filter></C:calendar-query>"#
    )
}

/// What a server says of one resource.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Resource {
    pub href: String,
    /// Given for the resource as a whole only when something is wrong with it.
    pub status: Option<u16>,
    pub name: Option<String>,
    pub principal: Option<String>,
    pub homes: Vec<String>,
    /// A calendar that can hold events, unlike a list of tasks.
    pub is_calendar: bool,
    /// The owner has said that its events take no time (RFC 6638 §9.1).
    pub transparent: bool,
    pub data: Option<String>,
}

/// `None` unless `body` is a whole multistatus.
pub fn multistatus(body: &[u8]) -> Option<Vec<Resource>> {
    // Servers pass on the control codes in an event's text, which XML forbids.
    let text = String::from_utf8_lossy(body).replace(|c: char| c < ' ' && !matches!(c, '\t' | '\r' | '\n'), " ");
    if is_too_deep(&text) {
        return None;
    }
    let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start(), options).ok()?;
    let root = Some(document.root_element()).filter(|root| root.has_tag_name((DAV, "multistatus")))?;
    Some(children(root, DAV, "response").map(resource).collect())
}

/// It must tell tags from text just as the parser does, or a tag that it overlooks could overflow the stack.
fn is_too_deep(text: &str) -> bool {
    // An event's text may hold HTML, whose tags need not close.
    const NO_TAGS: [(&str, &str); 3] = [("![CDATA[", "]]>"), ("!--", "-->"), ("?", "?>")];
    let (mut depth, mut rest) = (0_usize, text);
    while let Some((_, markup)) = rest.split_once('<') {
        if let Some((inside, end)) = NO_TAGS.iter().find_map(|&(start, end)| Some((markup.strip_prefix(start)?, end))) {
            rest = inside.split_once(end).map_or("", |(_, after)| after);
            continue;
        }
        let (tag, after) = split_tag(markup);
        if tag.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !tag.ends_with('/') {
            depth += 1;
        }
        if depth > MAX_DEPTH {
            return true;
        }
        rest = after;
    }
    false
}

/// What stands before and after the `>` that ends a tag. One in an attribute's value does not.
fn split_tag(markup: &str) -> (&str, &str) {
    let mut quote = None;
    let ends_tag = |c: char| {
        match quote {
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if open == c => quote = None,
            _ => {}
        }
        c == '>' && quote.is_none()
    };
    markup.split_once(ends_tag).unwrap_or((markup, ""))
}

fn resource(response: Node) -> Resource {
    let found = children(response, DAV, "propstat").filter(|propstat| status(*propstat) == Some(200));
    let properties: Vec<_> = found.flat_map(|propstat| children(propstat, DAV, "prop")).collect();
    let property = |space, name| properties.iter().find_map(|all| children(*all, space, name).next());
    let has = |parent: Option<Node>, name| parent.is_some_and(|parent| children(parent, CALDAV, name).next().is_some());
    let holds_events = property(CALDAV, "supported-calendar-component-set").is_none_or(|set| {
        let mut kinds = children(set, CALDAV, "comp").filter_map(|kind| kind.attribute("name")).peekable();
        kinds.peek().is_none() || kinds.any(|kind| kind.eq_ignore_ascii_case("VEVENT"))
    });
    Resource {
        href: hrefs(response).next().unwrap_or_default(),
        status: status(response),
        name: property(DAV, "displayname").and_then(text),
        principal: property(DAV, "current-user-principal").and_then(|principal| hrefs(principal).next()),
        homes: property(CALDAV, "calendar-home-set").into_iter().flat_map(hrefs).collect(),
        is_calendar: has(property(DAV, "resourcetype"), "calendar") && holds_events,
        transparent: has(property(CALDAV, "schedule-calendar-transp"), "transparent"),
        data: property(CALDAV, "calendar-data").and_then(text),
    }
}

fn children<'a, 'i>(
    parent: Node<'a, 'i>,
    space: &'static str,
    name: &'static str,
) -> impl Iterator<Item = Node<'a, 'i>> {
    parent.children().filter(move |child| child.has_tag_name((space, name)))
}

fn hrefs(parent: Node) -> impl Iterator<Item = String> {
    children(parent, DAV, "href").filter_map(text)
}

fn status(parent: Node) -> Option<u16> {
    text(children(parent, DAV, "status").next()?)?.split_whitespace().nth(1)?.parse().ok()
}

fn text(node: Node) -> Option<String> {
    node.text().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_are_matched_by_namespace_and_only_found_properties_count() {
        let body = r#"<multistatus xmlns="DAV:" xmlns:x="urn:ietf:params:xml:ns:caldav" xmlns:C="urn:other">
            <response><href> /a/ </href>
            <propstat><prop><resourcetype><x:calendar/></resourcetype><C:calendar-data>no</C:calendar-data>
            <x:calendar-data><![CDATA[A<br>]]>&amp;B</x:calendar-data></prop><status>HTTP/1.1 200 OK</status></propstat>
            <propstat><prop><displayname>no</displayname></prop><status>HTTP/1.1 404 Not Found</status></propstat>
            </response></multistatus>"#;
        let expected =
            Resource { href: "/a/".into(), is_calendar: true, data: Some("A<br>&B".into()), ..Resource::default() };
        assert_eq!(multistatus(body.as_bytes()), Some(vec![expected]));
        assert_eq!(multistatus(&body.as_bytes()[..body.len() - 3]), None);
    }

    #[test]
    fn a_page_or_endless_nesting_is_no_answer() {
        assert_eq!(multistatus(b"<html><body>Sign in</body></html>"), None);
        assert_eq!(multistatus(format!("<multistatus xmlns='DAV:'>{}", "<a>".repeat(200_000)).as_bytes()), None);
    }

    #[test]
    fn nesting_cannot_hide_behind_attributes_or_comments() {
        for level in ["<a b='/>'>", "<a b=\"'/>\">", "<a><!-- </a> -->", "<a><?b </a> ?>"] {
            assert!(is_too_deep(&level.repeat(MAX_DEPTH + 1)), "{level}");
        }
        assert!(is_too_deep(&format!("<!-- <![CDATA[ -->{}<!-- ]]> -->", "<a>".repeat(MAX_DEPTH + 1))));
        assert!(!is_too_deep(&"<a b='>'/><c><![CDATA[<br>]]><!-- <d> --></c>".repeat(MAX_DEPTH + 1)));
    }
}
