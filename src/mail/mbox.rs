//! Reading an mbox file (RFC 4155), one message at a time.

use std::io::{self, BufRead, Read as _};

use crate::domain::message::{Defect, Unreadable};

/// A longer line is read in pieces.
const MAX_PIECE_BYTES: u64 = 64 * 1024;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// Whether a file that starts with these bytes is an mbox.
pub fn is_mbox(start: &[u8]) -> bool {
    // "From : name" is an old form of the header.
    let rest = start.strip_prefix(BOM).unwrap_or(start).strip_prefix(b"From ");
    rest.is_some_and(|rest| !rest.trim_ascii_start().starts_with(b":"))
}

/// The messages without their `From ` lines. It holds little more than `max_bytes`, and ends after an I/O error.
pub fn messages(
    reader: impl BufRead,
    max_bytes: usize,
) -> impl Iterator<Item = io::Result<Result<Vec<u8>, Unreadable>>> {
    let mut mbox = Mbox { reader, max_bytes, started: false, ended: false };
    std::iter::from_fn(
        move || if mbox.ended { None } else { mbox.read().inspect_err(|_| mbox.ended = true).transpose() },
    )
}

struct Mbox<R> {
    reader: R,
    max_bytes: usize,
    /// A `From ` line has been read.
    started: bool,
    ended: bool,
}

impl<R: BufRead> Mbox<R> {
    fn read(&mut self) -> io::Result<Option<Result<Vec<u8>, Unreadable>>> {
        let (mut message, mut piece) = (Vec::new(), Vec::new());
        // `blank` is the length of the last line if that was empty: before a `From ` line it belongs to the format.
        let (mut size, mut blank, mut line_start) = (0_usize, 0, true);
        loop {
            piece.clear();
            if self.reader.by_ref().take(MAX_PIECE_BYTES).read_until(b'\n', &mut piece)? == 0 {
                self.ended = true;
                if size == 0 && !self.started {
                    return Ok(None);
                }
                break;
            }
            let first = size == 0 && !self.started;
            if line_start && is_mbox(&piece) && (first || is_separator(&piece, blank > 0)) {
                self.started = true;
                if first {
                    continue;
                }
                break;
            }
            let escaped = line_start && piece.starts_with(b">") && is_escaped_from(&piece);
            let bytes = piece.get(usize::from(escaped)..).unwrap_or_default();
            blank = if line_start && matches!(bytes, b"\n" | b"\r\n") { bytes.len() } else { 0 };
            line_start = bytes.ends_with(b"\n");
            size = size.saturating_add(bytes.len());
            if size - blank <= self.max_bytes {
                message.extend_from_slice(bytes);
            }
        }
        if size - blank > self.max_bytes {
            let text = format!("the message has {} bytes, over the limit of {}", size - blank, self.max_bytes);
            return Ok(Some(Err(Unreadable { defect: Defect::TooLarge, text })));
        }
        message.truncate(size - blank);
        Ok(Some(Ok(message)))
    }
}

/// Not every writer escapes "From " in a body, so a separator must also look like one: it has a time of day, or
/// follows a blank line and names only a sender.
fn is_separator(line: &[u8], after_blank: bool) -> bool {
    let line = String::from_utf8_lossy(line);
    let words: Vec<&str> = line.split_whitespace().skip(1).collect();
    let is_time = |word: &&str| word.contains(':') && word.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    let is_year = |word: &&str| word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_digit());
    words.iter().skip(3).any(is_time) && words.iter().any(is_year)
        || after_blank && words.first().is_some_and(|word| word.contains('@') || matches!(*word, "-" | "MAILER-DAEMON"))
}

fn is_escaped_from(line: &[u8]) -> bool {
    line.iter().skip_while(|&&byte| byte == b'>').take(5).eq(b"From ")
}
