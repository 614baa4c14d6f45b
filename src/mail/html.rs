//! HTML to plain text in one pass with no tree, so that nesting costs nothing.

use mail_parser::decoders::html::add_html_token;

const MAX_ENTITY_BYTES: usize = 12;
const HIDDEN: [&str; 4] = ["style", "script", "title", "template"];
const BLOCKS: [&str; 14] = ["br", "p", "div", "tr", "li", "table", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "pre"];

/// Stops once the text has `max_bytes`. Lines of a `blockquote` start with `>`, as in plain mail.
pub fn to_text(html: &str, max_bytes: usize) -> String {
    let mut output = Output { text: String::new(), quotes: 0, max_bytes };
    let mut rest = html;
    while output.text.len() < max_bytes {
        let Some((words, markup)) = rest.split_once('<') else {
            output.words(rest);
            break;
        };
        output.words(words);
        rest = if let Some(comment) = markup.strip_prefix("!--") {
            comment.split_once("-->").map_or("", |(_, after)| after)
        } else if markup.starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '/' | '!' | '?')) {
            let (tag, after) = markup.split_once('>').unwrap_or((markup, ""));
            output.tag(tag, after)
        } else {
            output.words("<");
            markup
        };
    }
    output.text
}

struct Output {
    text: String,
    quotes: usize,
    max_bytes: usize,
}

impl Output {
    /// Returns the HTML with which to go on.
    fn tag<'a>(&mut self, tag: &str, after: &'a str) -> &'a str {
        let closing = tag.starts_with('/');
        let name = tag.trim_start_matches('/').split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        if is("blockquote") {
            self.quotes = if closing { self.quotes.saturating_sub(1) } else { self.quotes + 1 };
            self.end_line();
        } else if BLOCKS.into_iter().any(is) {
            self.end_line();
        } else if is("td") || is("th") {
            self.push(' ');
        } else if is("img") {
            // Many promotions are pictures alone, and say what they offer in the alternative text.
            if let Some((alt, _)) = tag.split_once("alt=\"").and_then(|(_, value)| value.split_once('"')) {
                self.push(' ');
                self.words(alt);
                self.push(' ');
            }
        } else if !closing && !tag.ends_with('/') && HIDDEN.into_iter().any(is) {
            let mut ends = after.match_indices("</").map(|(at, _)| at);
            let end = ends.find(|at| after.get(at + 2..at + 2 + name.len()).is_some_and(is));
            return end.and_then(|at| after.get(at..)).unwrap_or_default();
        }
        after
    }

    fn words(&mut self, words: &str) {
        let mut chars = words.chars();
        while self.text.len() < self.max_bytes {
            let rest = chars.as_str();
            let Some(c) = chars.next() else { return };
            let end = if c == '&' { rest.bytes().take(MAX_ENTITY_BYTES).position(|byte| byte == b';') } else { None };
            if let Some((entity, after)) = end.and_then(|end| rest.split_at_checked(end + 1)) {
                let mut decoded = String::new();
                add_html_token(&mut decoded, entity.as_bytes(), false);
                if decoded != entity {
                    decoded.chars().for_each(|c| self.push(c));
                    chars = after.chars();
                    continue;
                }
            }
            self.push(c);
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
                self.text.push_str("> ");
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
