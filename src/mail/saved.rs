//! A mail or mbox file that an editor has saved again: in UTF-16, or with a bare CR for a line end.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, UTF_8};

use crate::text;

/// The file as mail software would have written it. Most pass through untouched.
pub fn restore(mut file: impl BufRead + 'static) -> io::Result<Box<dyn BufRead>> {
    let start = file.fill_buf()?;
    let encoding = text::encoding(start);
    let bare_cr = start.contains(&b'\r') && !start.contains(&b'\n');
    let decoder = (encoding != UTF_8).then(|| encoding.new_decoder());
    let mut file: Box<dyn BufRead> = if decoder.is_some() || bare_cr {
        Box::new(BufReader::new(Restored { file, decoder, bare_cr, ready: io::Cursor::default() }))
    } else {
        Box::new(file)
    };
    // A blank line above the first `From ` would make a whole mbox pass for one mail.
    let start = file.fill_buf()?;
    let blank = start.len() - start.trim_ascii_start().len();
    file.consume(blank);
    Ok(file)
}

struct Restored<R> {
    file: R,
    decoder: Option<Decoder>,
    bare_cr: bool,
    ready: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Restored<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            let piece = self.file.fill_buf()?;
            let length = piece.len();
            if length == 0 {
                return Ok(0);
            }
            let mut bytes = match &mut self.decoder {
                Some(decoder) => {
                    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(length).unwrap_or(length));
                    let _ = decoder.decode_to_string(piece, &mut text, false);
                    text.into_bytes()
                }
                None => piece.to_vec(),
            };
            self.file.consume(length);
            if self.bare_cr {
                bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
            }
            self.ready = io::Cursor::new(bytes);
        }
        self.ready.read(into)
    }
}
