//! The MIME tree, flattened within limits.
//!
//! mail-parser's own tree has no depth limit, is dropped recursively, and applies a wrong charset label before the
//! bytes can be seen. So the tree is walked here, and the library parses fields and undoes transfer encodings.
//!
//! The fingerprint hashes these leaves, so where a mail is split must never change.

use std::borrow::Cow;

use mail_parser::ContentType;
use memchr::memmem;

use super::headers::{Headers, line_length};
use super::transfer;
use crate::domain::message::{Defect, Unreadable};

pub const MAX_DEPTH: usize = 32;
pub const MAX_PARTS: usize = 1000;

/// A file must have one of these to be taken for mail.
const MAIL_FIELDS: [&str; 8] =
    ["From", "To", "Subject", "Date", "Message-ID", "Received", "Return-Path", "Content-Type"];

/// A leaf of the tree. An attached mail is a leaf too.
pub struct Part<'a> {
    /// In lower case, such as `text/plain`.
    pub media_type: String,
    content_type: Option<ContentType<'static>>,
    disposition: Option<ContentType<'static>>,
    /// It lies inside a `multipart/alternative`, so another part says the same.
    pub alternative: bool,
    pub transfer_encoding: Option<String>,
    /// As it was sent.
    pub body: &'a [u8],
}

impl<'a> Part<'a> {
    /// A parameter of its Content-Type.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.content_type.as_ref()?.attribute(name)
    }

    pub fn file_name(&self) -> Option<&str> {
        self.disposition.as_ref().and_then(|disposition| disposition.attribute("filename")).or(self.parameter("name"))
    }

    pub fn is_attached(&self) -> bool {
        self.disposition.as_ref().is_some_and(ContentType::is_attachment)
    }

    /// What the first `max_bytes` of the body decode to. A body that does not decode is given as it is.
    pub fn bytes(&self, max_bytes: usize) -> Cow<'a, [u8]> {
        let body = self.body.get(..max_bytes).unwrap_or(self.body);
        let decoded = match self.transfer_encoding.as_deref() {
            Some("base64") => transfer::base64(body),
            Some("quoted-printable") => Some(transfer::quoted_printable(body)),
            _ => None,
        };
        decoded.map_or(Cow::Borrowed(body), Cow::Owned)
    }
}

/// The mail's own headers and its body, past any BOM, blank lines and mbox `From ` line.
pub fn open(raw: &[u8]) -> (Headers<'_>, &[u8]) {
    let mut raw = raw.strip_prefix(b"\xef\xbb\xbf").unwrap_or(raw).trim_ascii_start();
    if raw.strip_prefix(b"From ").is_some_and(|rest| !rest.trim_ascii_start().starts_with(b":")) {
        raw = raw.split_at(line_length(raw)).1;
    }
    Headers::split(raw)
}

/// The leaves in order. Gives `headers` the charset of the first that names one.
pub fn leaves<'a>(headers: &mut Headers<'a>, body: &'a [u8]) -> Result<Vec<Part<'a>>, Unreadable> {
    if !MAIL_FIELDS.iter().any(|name| headers.has(name)) {
        let text = "this is not a mail: it does not start with a header such as From, To, Subject or Date".into();
        return Err(Unreadable { defect: Defect::Malformed, text });
    }
    let mut parts = Vec::new();
    walk(headers, body, "text/plain", 0, &mut parts)?;
    headers.charset = parts.iter().find_map(|part| part.parameter("charset").map(str::to_owned));
    Ok(parts)
}

fn walk<'a>(
    headers: &Headers<'a>,
    body: &'a [u8],
    default_type: &str,
    depth: usize,
    parts: &mut Vec<Part<'a>>,
) -> Result<(), Unreadable> {
    if depth > MAX_DEPTH || parts.len() >= MAX_PARTS {
        let text = format!("the mail has over {MAX_DEPTH} levels or {MAX_PARTS} MIME parts; read it in a mail client");
        return Err(Unreadable { defect: Defect::TooDeep, text });
    }
    let content_type = headers.parameters("Content-Type");
    let attribute = |name| content_type.as_ref().and_then(|content_type| content_type.attribute(name));
    let mut media_type = content_type
        .as_ref()
        .and_then(|content_type| Some(format!("{}/{}", content_type.ctype(), content_type.subtype()?)))
        .map_or_else(|| default_type.to_owned(), |media_type| media_type.to_ascii_lowercase());
    if media_type.starts_with("multipart/") {
        let children = attribute("boundary").map(|boundary| children(body, boundary)).unwrap_or_default();
        // RFC 2046 §5.1.5.
        let child_type = if media_type == "multipart/digest" { "message/rfc822" } else { "text/plain" };
        if !children.is_empty() {
            let first = parts.len();
            for child in children {
                let (headers, body) = Headers::split(child);
                walk(&headers, body, child_type, depth + 1, parts)?;
            }
            if media_type == "multipart/alternative" {
                parts.iter_mut().skip(first).for_each(|part| part.alternative = true);
            }
            return Ok(());
        }
        media_type = "text/plain".into();
    }
    parts.push(Part {
        media_type,
        content_type,
        disposition: headers.parameters("Content-Disposition"),
        alternative: false,
        transfer_encoding: headers.keyword("Content-Transfer-Encoding"),
        body,
    });
    Ok(())
}

/// What lies between the boundary lines (RFC 2046 §5.1.1). The closing one may be missing.
fn children<'a>(body: &'a [u8], boundary: &str) -> Vec<&'a [u8]> {
    let delimiter = format!("--{boundary}");
    let mut children = Vec::new();
    let mut start = None;
    for at in memmem::find_iter(body, &delimiter) {
        let (before, line) = body.split_at(at);
        if at > 0 && !before.ends_with(b"\n") {
            continue;
        }
        let length = line_length(line);
        let ending = line.get(delimiter.len()..length).unwrap_or_default().trim_ascii();
        if !matches!(ending, b"" | b"--") {
            continue;
        }
        if let Some(child) = start.and_then(|start| before.get(start..)) {
            let child = child.strip_suffix(b"\n").unwrap_or(child);
            children.push(child.strip_suffix(b"\r").unwrap_or(child));
        }
        if ending == b"--" || children.len() > MAX_PARTS {
            return children;
        }
        start = Some(at + length);
    }
    children.extend(start.and_then(|start| body.get(start..)));
    children
}
