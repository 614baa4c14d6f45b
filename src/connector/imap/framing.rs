//! Cutting a server's bytes into responses.
//!
//! async-imap's own reader ends the connection at the first line that breaks the grammar, as some of Exchange's do,
//! and parses a long line again after each few kilobytes.

use std::io::{self, ErrorKind};

use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt};

const MAX_RESPONSE_BYTES: usize = 512 << 20;
const READ_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Framing {
    buffer: Vec<u8>,
    /// Where the response under way begins, and where its last line does, which may be beyond a literal still to come.
    response: usize,
    line: usize,
    /// No line ends before this.
    searched: usize,
}

impl Framing {
    /// The next response with its literals. Dropping the future loses nothing.
    pub async fn next(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
        loop {
            if let Some(response) = self.cut() {
                return Ok(response);
            }
            let done = std::mem::take(&mut self.response);
            self.buffer.drain(..done);
            (self.line, self.searched) = (self.line - done, self.searched - done);
            if self.line.max(self.buffer.len()) > MAX_RESPONSE_BYTES {
                return Err(ErrorKind::FileTooLarge.into());
            }
            self.buffer.reserve(self.line.saturating_sub(self.buffer.len()) + READ_BYTES / 2);
            if stream.take(READ_BYTES as u64).read_buf(&mut self.buffer).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }

    fn cut(&mut self) -> Option<Vec<u8>> {
        loop {
            let Some(length) = memchr::memchr(b'\n', self.buffer.get(self.searched..)?) else {
                self.searched = self.buffer.len();
                return None;
            };
            let end = self.searched + length + 1;
            let line = self.buffer.get(self.line..end)?;
            let is_text = self.line == self.response && status(line).is_some();
            let literal = literal_length(line).filter(|_| !is_text);
            self.line = end.saturating_add(literal.unwrap_or(0));
            self.searched = self.line;
            if literal.is_none() {
                return Some(self.take(end));
            }
        }
    }

    fn take(&mut self, end: usize) -> Vec<u8> {
        if self.response == 0 && end > READ_BYTES {
            // A large mail is not copied, and its room does not stay with the connection.
            let rest = self.buffer.split_off(end);
            return std::mem::replace(self, Self { buffer: rest, ..Self::default() }).buffer;
        }
        self.buffer.get(std::mem::replace(&mut self.response, end)..end).unwrap_or_default().to_vec()
    }
}

/// A status response's tag, whether it is OK, and its text.
pub fn status(line: &[u8]) -> Option<(&[u8], bool, &[u8])> {
    let mut words = line.trim_ascii_end().splitn(3, |&byte| byte == b' ');
    let (tag, word) = (words.next()?, words.next()?);
    let is = |status: &str| word.eq_ignore_ascii_case(status.as_bytes());
    ["OK", "NO", "BAD", "BYE"].into_iter().any(is).then(|| (tag, is("OK"), words.next().unwrap_or_default()))
}

/// Rewrites what the parser would panic at.
pub fn mend(response: &mut Vec<u8>) {
    separate_text_from_code(response);
    fill_in_arrival_times(response);
}

/// The parser takes the byte after a `[code]` for a space, and so would cut a character that is not ASCII in half.
fn separate_text_from_code(response: &mut Vec<u8>) {
    let word = response.split(|&byte| byte == b' ').nth(1).unwrap_or_default();
    let is = |status: &str| word.get(..status.len()).is_some_and(|start| start.eq_ignore_ascii_case(status.as_bytes()));
    if response.starts_with(b"+") || ["OK", "NO", "BAD", "BYE", "PREAUTH"].into_iter().any(is) {
        let pieces = response.chunk_by(|&before, after| before != b']' || after.is_ascii());
        *response = pieces.collect::<Vec<_>>().join(&b' ');
    }
}

/// Exchange has been seen to send none.
fn fill_in_arrival_times(response: &mut Vec<u8>) {
    const MISSING: &[u8] = b"INTERNALDATE NIL";
    let mut at = 0;
    while let Some(rest) = response.get(at..).filter(|rest| !rest.is_empty()) {
        let line = rest.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let next = (at + line.len()).saturating_add(literal_length(line).unwrap_or(0));
        for found in memmem::find_iter(&line.to_ascii_uppercase(), MISSING) {
            // It is as long as what it replaces, so nothing moves.
            response.splice(at + found..at + found + MISSING.len(), *b"INTERNALDATE \"-\"");
        }
        at = next;
    }
}

fn literal_length(line: &[u8]) -> Option<usize> {
    let digits = line.trim_ascii_end().strip_suffix(b"}")?.rsplit(|&byte| byte == b'{').next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn responses_are_cut_alike_however_the_bytes_arrive() {
        let large = format!("* 2 FETCH (BODY[] {{40000}}\r\n{})\r\n", "line\r\n{}".repeat(5000));
        let responses =
            [&large, "* OK wait {3}\r\n", "* 1 FETCH (BODY[] {4}\r\n}\r\n\n UID 7)\r\n", &large, "A1 OK\r\n"];
        for pipe in [7, 1 << 20] {
            let (mut server, mut client) = tokio::io::duplex(pipe);
            let all = responses.concat();
            tokio::spawn(async move { server.write_all(all.as_bytes()).await });
            let mut framing = Framing::default();
            for response in responses {
                assert_eq!(framing.next(&mut client).await.unwrap(), response.as_bytes());
            }
            assert_eq!(framing.next(&mut client).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    }

    #[tokio::test]
    async fn a_literal_of_any_size_is_not_believed() {
        let mut stream = &b"* 1 FETCH (BODY[] {18446744073709551615}\r\n"[..];
        assert_eq!(Framing::default().next(&mut stream).await.unwrap_err().kind(), ErrorKind::FileTooLarge);
    }

    #[test]
    fn text_straight_after_a_code_is_parsed_and_a_folders_name_is_left_alone() {
        for start in ["* OK [UIDVALIDITY 7]", "A1 no [ALERT]", "+ [ALERT]", "* PREAUTH [ALERT]"] {
            for text in ["成功".as_bytes(), b"\xb3\xc9"] {
                let mut response = [start.as_bytes(), text, b"\r\n"].concat();
                mend(&mut response);
                assert_eq!(response, [start.as_bytes(), b" ", text, b"\r\n"].concat());
                assert!(async_imap::imap_proto::Response::parse(&response).is_ok(), "{start}");
            }
        }
        let listed = "* LIST () \"/\" \"[Shop]订单\"\r\n".as_bytes();
        let mut response = listed.to_vec();
        mend(&mut response);
        assert_eq!(response, listed);
    }

    #[test]
    fn each_missing_arrival_time_is_mended_but_not_inside_a_mail() {
        let mut response =
            b"* 1 FETCH (BODY[] {16}\r\nINTERNALDATE NIL INTERNALDATE NIL internaldate nil)\r\n".to_vec();
        mend(&mut response);
        assert_eq!(response, b"* 1 FETCH (BODY[] {16}\r\nINTERNALDATE NIL INTERNALDATE \"-\" INTERNALDATE \"-\")\r\n");
    }
}
