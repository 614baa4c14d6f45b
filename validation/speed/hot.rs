//! Records the functions that a daemon runs on an ordinary morning, for `src/link`.

use std::collections::BTreeSet;
use std::fs;

use crate::load::Deliveries;
use crate::measure::drain;
use crate::support::certificate::Issuer;
use crate::support::dovecot::{Dovecot, Options};
use crate::support::github::hook_source;
use crate::support::mail::Morning;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::read_text;
use crate::support::receiver::Receiver;

pub fn record() {
    let dovecot = Dovecot::with(Options { tls: Some(Issuer::PrivateCa), ..Options::default() });
    let (maildir, channel, morning) = (Maildir::create(), Receiver::start(), Morning::new());
    let mut postroom = Postroom::watching(dovecot.tls_source().with("ca_file", &dovecot.certificate().ca));
    postroom.add("source", maildir.source()).add("source", hook_source());
    postroom.calendar(&morning.calendar).add("notify", channel.channel());
    // Nearly every start is on a database that is there already.
    postroom.once();

    let program = std::mem::replace(&mut postroom.program, "valgrind".into());
    let callgrind = ["--tool=callgrind", "--demangle=no", "--compress-strings=no", "--callgrind-out-file=calls"];
    let daemon = postroom.start_with(&[&callgrind[..], &[program.to_str().unwrap(), "run"]].concat());
    postroom.program = program;
    dovecot.mailbox().deliver(morning.mails());
    maildir.deliver([&morning.personal]);
    Deliveries::real(1..200).send(&[&daemon.address]);
    postroom.wait_for(morning.free.subject(), &["draft done"]);
    postroom.wait_for(morning.complaint.subject(), &["escalate done"]);
    postroom.wait_for(morning.promotion.subject(), &["archive done"]);
    drain(&postroom);
    assert_eq!(daemon.get("/health").0, 200);
    daemon.stop();

    let (calls, object) = (read_text(&postroom.path("calls")), postroom.program.canonicalize().unwrap());
    // Callgrind knows no object for what lies in `.text.hot`.
    let is_ours = |part: &&str| [object.to_str(), Some("???")].contains(&part.lines().next());
    let ours = calls.split("\nob=").filter(is_ours).flat_map(str::lines);
    let patterns: BTreeSet<_> = ours.filter_map(|line| pattern(line.strip_prefix("fn=")?)).collect();
    assert!(patterns.contains("_R*"), "the program has no symbols; set CARGO_PROFILE_RELEASE_STRIP=false");
    println!("{} names", patterns.len());
    let lines: String = patterns.into_iter().map(|pattern| pattern + "\n").collect();
    fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/src/link/hot.txt"), lines).unwrap();
}

/// A symbol without the hashes that differ from build to build.
fn pattern(function: &str) -> Option<String> {
    // Callgrind adds the depth of a recursion, and gives an address or a remark where it has no symbol.
    let symbol = function.split('\'').next().filter(|name| !name.starts_with(['0', '(']))?;
    Some(match symbol.rsplit_once("17h") {
        // Only the standard library's begin so, and it is small.
        _ if symbol.starts_with("_R") => "_R*".into(),
        Some((name, _)) if symbol.starts_with("_ZN") => format!("{name}17h*"),
        _ => symbol.into(),
    })
}
