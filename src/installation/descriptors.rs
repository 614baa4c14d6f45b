//! The limit on open files. The usual one of 1,024 runs out at about a hundred mailboxes.

use rlimit::Resource;

/// Child processes inherit the limit, and some programs close every possible descriptor as they start.
const WANTED: u64 = 1 << 16;
/// The HTTP server's 512 connections, the database, and calls to channels, calendars and tools.
const RESERVED: u64 = 768;
/// A mailbox's connections for new mail, for actions and for Sent, and one to send by.
const PER_SOURCE: u64 = 4;

/// Raises the limit as far as the system allows. Returns a warning if that is too little for so many sources.
pub fn raise_limit(sources: usize) -> Option<String> {
    let needed = RESERVED + PER_SOURCE * sources as u64;
    let limit = rlimit::increase_nofile_limit(WANTED.max(needed)).or_else(|_| Resource::NOFILE.get_soft()).ok()?;
    (limit < needed).then(|| {
        format!(
            "the system allows {limit} open files, and this configuration may need {needed}; raise the hard limit, \
             with `ulimit -Hn` or systemd's LimitNOFILE"
        )
    })
}
