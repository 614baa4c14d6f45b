//! Webhooks: beside Node, and on several nodes.

use std::thread;
use std::time::Duration;

use crate::load::Deliveries;
use crate::measure::{ROUNDS, drain, median, megabytes, processor_seconds, seconds, until};
use crate::peers;
use crate::support::dovecot::Dovecot;
use crate::support::github::hook_source;
use crate::support::mail::Mail;
use crate::support::postgres::Postgres;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;

const COUNT: usize = 40_000;
const SOON: Duration = Duration::from_millis(5);

pub fn beside_node() {
    let (warm_up, deliveries) = (Deliveries::real(COUNT + 1..COUNT + 2001), Deliveries::real(1..COUNT + 1));
    println!("{COUNT} deliveries of {} bytes, {ROUNDS} rounds in turn", deliveries.bytes_each());
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let node = peers::octokit();
        warm_up.send(&[&node.address]);
        let theirs = deliveries.send(&[&node.address]);
        println!("Node:     {theirs:.0} a second, peak {:.0} MB", megabytes(node.child.id(), "VmHWM").unwrap());
        drop(node);

        let (dovecot, channel) = (Dovecot::start(), Receiver::start());
        let mut postroom = Postroom::watching(hook_source());
        let daemon = postroom.add("source", dovecot.source()).add("notify", channel.channel()).start();
        warm_up.send(&[&daemon.address]);
        let (ours, escalated) = thread::scope(|scope| {
            let load = scope.spawn(|| deliveries.send(&[&daemon.address]));
            thread::sleep(Duration::from_secs(1));
            dovecot.mailbox().deliver([&Mail::complaint("Broken")]);
            let escalated = seconds(|| until(|| !channel.requests().is_empty(), SOON));
            (load.join().unwrap(), escalated)
        });
        let drained = seconds(|| drain(&postroom));
        assert_eq!(postroom.status()["messages"]["done"], COUNT + 2001);
        println!(
            "Postroom: {ours:.0} a second, peak {:.0} MB ({:.0} MB of it the program's pages); a complaint mailed \
            meanwhile took {escalated:.2} s; drained in {drained:.1} s",
            megabytes(daemon.pid(), "VmHWM").unwrap(),
            megabytes(daemon.pid(), "RssFile").unwrap(),
        );
        ratios.push(ours / theirs);
    }
    println!("Postroom's rate is {:.2} times Node's (median)", median(ratios));
}

pub fn on_nodes() {
    let deliveries = Deliveries::real(1..COUNT / 2 + 1);
    for count in 1..=3 {
        let (database, dovecot, channel) = (Postgres::start(), Dovecot::start(), Receiver::start());
        // The first node keeps the source that comes first by name.
        let mut postroom = Postroom::watching(dovecot.source().with("name", "desk"));
        postroom.add("source", hook_source()).add("notify", channel.channel()).set("database", database.url());
        let mut nodes: Vec<_> = (0..count).map(|_| postroom.start()).collect();
        let rate = deliveries.send(&nodes.iter().map(|node| node.address.as_str()).collect::<Vec<_>>());
        let busy: f64 = nodes.iter().map(|node| processor_seconds(node.pid())).sum();
        let (share, drained) = (busy * rate / (COUNT / 2) as f64, seconds(|| drain(&postroom)));
        assert_eq!(postroom.status()["messages"]["done"], COUNT / 2);
        println!("{count} nodes: {rate:.0} a second, the nodes using {share:.2} cores; drained in {drained:.1} s");
        if count > 1 {
            let ours = "SELECT n.seat IS NOT NULL FROM duties d JOIN nodes n USING (term) WHERE name = 'source desk'";
            assert_eq!(crate::support::postgres::query(&database.url(), ours), "t", "the first node has the mailbox");
            nodes.remove(0).kill();
            let resumed = seconds(|| {
                dovecot.mailbox().deliver([&Mail::complaint("Broken")]);
                until(|| !channel.requests().is_empty(), SOON);
            });
            println!("  a killed node's mailbox was served again after {resumed:.1} s");
        }
    }
}
