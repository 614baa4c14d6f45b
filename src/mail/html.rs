//! HTML to plain text in one pass over its tokens. No tree is built, so nesting costs nothing.

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

const HIDDEN: [&str; 7] = ["style", "script", "title", "template", "iframe", "noscript", "noembed"];
const BLOCKS: &str = "br p div tr li ul ol dt dd table hr h1 h2 h3 h4 h5 h6 pre blockquote section article header \
    footer address center";
const MAX_QUOTE_MARKS: usize = 4;
const MAX_SCHEMA_TYPES: usize = 20;
const MAX_SCHEMA_TYPE_BYTES: usize = 60;

/// Stops once the text has `max_bytes`. Lines of a `blockquote` start with `>`, as in plain mail.
pub fn to_text(html: &str, max_bytes: usize) -> String {
    let mut page = Page { max_bytes, ..Page::default() };
    // XHTML allows an empty title, which in HTML would swallow the rest of the mail.
    tokenize(&html.replace("<title/>", "").replace("<title />", ""), |event| {
        page.read(event);
        page.text.len() >= max_bytes
    });
    page.text
}

/// The schema.org types in JSON-LD and in microdata, with which shops and airlines describe an order or a booking.
pub fn schema_types(html: &str) -> Vec<String> {
    let mut types: Vec<String> = Vec::new();
    if !html.contains("schema.org") {
        return types;
    }
    let (mut in_script, mut in_item_type) = (false, false);
    tokenize(html, |event| {
        let mut add = |name: &str| {
            let name = name.trim().rsplit('/').next().unwrap_or_default();
            let is_name = name.len() <= MAX_SCHEMA_TYPE_BYTES && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
            if is_name && !name.is_empty() && types.len() < MAX_SCHEMA_TYPES && !types.iter().any(|own| own == name) {
                types.push(name.to_owned());
            }
        };
        match event {
            CallbackEvent::OpenStartTag { name } => in_script = name == b"script",
            CallbackEvent::EndTag { .. } => in_script = false,
            CallbackEvent::AttributeName { name } => in_item_type = name == b"itemtype",
            CallbackEvent::AttributeValue { value } if in_item_type => add(&String::from_utf8_lossy(value)),
            // Templates often leave a comma too many, so the JSON is not required to be valid.
            CallbackEvent::String { value } if in_script => {
                let json = String::from_utf8_lossy(value);
                json.split("\"@type\"").skip(1).filter_map(|rest| rest.split('"').nth(1)).for_each(add);
            }
            _ => {}
        }
        false
    });
    types
}

/// Hands each token to `is_done` until that returns true.
fn tokenize(html: &str, mut is_done: impl FnMut(CallbackEvent<'_>) -> bool) {
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| is_done(event).then_some(()));
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).next();
}

#[derive(Default)]
struct Page {
    text: String,
    max_bytes: usize,
    /// The start tag that is being read.
    tag: String,
    in_alt: bool,
    /// The open element whose content is not shown.
    hidden: Option<String>,
    preformatted: bool,
    quotes: usize,
}

impl Page {
    fn read(&mut self, event: CallbackEvent<'_>) {
        match event {
            CallbackEvent::EndTag { name } if self.hidden.is_some() => {
                self.hidden.take_if(|hidden| hidden.as_bytes() == name);
            }
            _ if self.hidden.is_some() => {}
            CallbackEvent::OpenStartTag { name } => self.tag = String::from_utf8_lossy(name).into_owned(),
            CallbackEvent::AttributeName { name } => self.in_alt = self.tag == "img" && name == b"alt",
            // Many promotions are pictures alone, and say what they offer in the alternative text.
            CallbackEvent::AttributeValue { value } if self.in_alt => {
                [b" ", value, b" "].into_iter().for_each(|words| self.words(words));
            }
            CallbackEvent::CloseStartTag { .. } => {
                let tag = std::mem::take(&mut self.tag);
                self.element(&tag, true);
                self.hidden = HIDDEN.contains(&tag.as_str()).then_some(tag);
            }
            CallbackEvent::EndTag { name } => self.element(&String::from_utf8_lossy(name), false),
            CallbackEvent::String { value } => self.words(value),
            _ => {}
        }
    }

    fn element(&mut self, name: &str, opens: bool) {
        match name {
            "blockquote" => self.quotes = if opens { self.quotes + 1 } else { self.quotes.saturating_sub(1) },
            "pre" => self.preformatted = opens,
            "td" | "th" => self.push(' '),
            _ => {}
        }
        if BLOCKS.split(' ').any(|block| block == name) {
            self.end_line();
        }
    }

    fn words(&mut self, words: &[u8]) {
        for c in String::from_utf8_lossy(words).chars() {
            if self.text.len() >= self.max_bytes {
                return;
            }
            if c == '\n' && self.preformatted { self.end_line() } else { self.push(c) }
        }
    }

    fn push(&mut self, c: char) {
        let line_start = self.text.is_empty() || self.text.ends_with('\n');
        if c.is_whitespace() {
            if !line_start && !self.text.ends_with(' ') {
                self.text.push(' ');
            }
        // Senders pad the preview line with hundreds of these invisible characters.
        } else if !matches!(c, '\u{ad}' | '\u{34f}' | '\u{200b}'..='\u{200d}' | '\u{feff}') {
            if line_start && self.quotes > 0 {
                self.text.extend(std::iter::repeat_n('>', self.quotes.min(MAX_QUOTE_MARKS)).chain([' ']));
            }
            self.text.push(c);
        }
    }

    fn end_line(&mut self) {
        if self.text.ends_with(' ') {
            self.text.pop();
        }
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }
}
