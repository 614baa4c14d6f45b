//! Exchange's ids for meetings, which are written in hex (MS-OXOCAL 2.2.1.27, MS-OXCICAL 2.1.3.1.1.20.26).

/// How each of Exchange's own ids begins.
const EXCHANGE: [u8; 16] = 0x0400_0000_8200_E000_74C5_B710_1A82_E008_u128.to_be_bytes();
/// What comes before an outside invitation's UID, which Exchange keeps inside an id of its own.
const OUTSIDE: &[u8] = b"vCal-Uid\x01\0\0\0";

/// The UID that an invitation gives to the meeting that a calendar knows by `id`. Any other text stays as it is.
pub fn plain_uid(id: &str) -> String {
    let Ok(mut bytes) = hex::decode(id) else { return id.into() };
    if let Some(outside) = memchr::memmem::find(&bytes, OUTSIDE).and_then(|at| bytes.get(at + OUTSIDE.len()..)) {
        return String::from_utf8_lossy(outside).trim_end_matches('\0').into();
    }
    if !bytes.starts_with(&EXCHANGE) {
        return id.into();
    }
    // These hold the date of one occurrence.
    bytes.iter_mut().skip(EXCHANGE.len()).take(4).for_each(|byte| *byte = 0);
    hex::encode_upper(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outside_uid_is_unwrapped_an_occurrence_names_its_series_and_any_other_uid_stays() {
        let id = |date: &str, data: &str| format!("040000008200E00074C5B7101A82E008{date}{}{data}", "0".repeat(40));
        assert_eq!(plain_uid(&id("07EB0305", &hex::encode("vCal-Uid\x01\0\0\0a@example.org\0"))), "a@example.org");
        assert_eq!(plain_uid(&id("07EB0305", "ABCD").to_lowercase()), id("00000000", "ABCD"));
        assert_eq!(["abcd", "a@example.org", ""].map(plain_uid), ["abcd", "a@example.org", ""]);
    }
}
