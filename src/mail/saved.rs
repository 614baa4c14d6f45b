//! A mail or mbox file that an editor has saved again: in UTF-16, or with a bare CR for a line end.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Far more than a mail's first line.
const START_BYTES: u64 = 8 << 10;

/// The file as mail software would have written it. Without a byte-order mark no byte is decoded, since each part of
/// a mail names its own charset.
pub fn restore(file: impl Read + 'static) -> io::Result<Box<dyn BufRead>> {
    let mut decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut start = Vec::new();
    decoded.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    // A blank line above the first `From ` would make a whole mbox pass for one mail.
    let start = start.trim_ascii_start().to_vec();
    if start.iter().take(2).any(|&byte| byte == 0) {
        return Err(io::Error::other("it is not UTF-8 text; save it again as UTF-8"));
    }
    let has_bare_cr = start.contains(&b'\r') && !start.contains(&b'\n');
    let file = io::Cursor::new(start).chain(decoded);
    Ok(if has_bare_cr { Box::new(BufReader::new(BareCr(file))) } else { Box::new(BufReader::new(file)) })
}

struct BareCr<R>(R);

impl<R: Read> Read for BareCr<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(into)?;
        into.iter_mut().take(length).filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(length)
    }
}
