//! The fuzz target for a server's responses, dates and folder names.

use async_imap::imap_proto::Response;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::framing::{self, Framing};
use super::wire::{encode_name, internal_date, quote, readable};
use crate::fuzz::{Target, bytes};

pub const IMAP: Target = Target {
    name: "imap",
    samples: || {
        bytes([
            "* OK [UIDVALIDITY 7] wait {3}\r\n* 2 EXISTS\r\n* SEARCH 1 2\r\nA1 OK [COPYUID 7 1:2 8,9] Done\r\n",
            "* 1 FETCH (UID 7 FLAGS (\\Seen) INTERNALDATE NIL RFC822.SIZE 4 BODY[] {4}\r\n}\r\n\n)\r\nA2 OK Done\r\n",
            "* CAPABILITY IMAP4rev1 MOVE\r\n* LIST (\\Drafts) \"/\" \"Entw&APw-rfe\"\r\n+ go on\r\nA3 NO Busy\r\n",
            "INBOX.&U,BTFw-/R&-D",
            " 4-Mar-2027 09:00:00 +0100",
        ])
    },
    words: "{1}\r\n|INTERNALDATE NIL| NIL|* BYE | BAD |ENVELOPE (|BODYSTRUCTURE (|[APPENDUID |* STATUS |&-|&2D0-",
    check,
};

fn check(raw: &[u8]) -> bool {
    let (first, second) = raw.split_at(raw.len() / 2);
    let cut = responses(raw);
    assert!(raw.starts_with(&cut.concat()), "a response has lost or gained bytes");
    assert_eq!(cut, responses(first.chain(second)), "the cuts depend on how the bytes arrive");
    let mut is_understood = false;
    for mut response in cut {
        framing::mend(&mut response);
        is_understood |= Response::parse(&response).is_ok();
    }

    let text = String::from_utf8_lossy(raw);
    assert_eq!(readable(&encode_name(&text)), text);
    assert!(!quote(&text).contains(['\r', '\n']));
    let (date, name) = (internal_date(&text), readable(&text));
    is_understood || date.is_some() || name != text
}

/// Bytes in memory are always ready, so this needs no runtime.
fn responses(mut stream: impl AsyncRead + Unpin) -> Vec<Vec<u8>> {
    let (mut framing, mut responses) = (Framing::default(), Vec::new());
    while let Some(Ok(response)) = framing.next(&mut stream).now_or_never() {
        responses.push(response);
    }
    responses
}
