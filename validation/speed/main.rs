//! Measures Postroom beside its peers, in one run. docs/speed.md has the method.

#[expect(dead_code, unused_imports, reason = "this needs only a part of the tests' harness")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

mod hooks;
mod load;
mod mail;
mod measure;
mod peers;
mod scale;

use std::process::ExitCode;

const ROWS: [(&str, fn()); 7] = [
    ("hooks", hooks::beside_node),
    ("backlog", mail::backlog),
    ("latency", mail::latency),
    ("idle", mail::idle),
    ("history", scale::history),
    ("mailboxes", scale::mailboxes),
    ("nodes", hooks::on_nodes),
];

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    if !wanted.iter().all(|name| ROWS.iter().any(|(row, _)| row == name)) {
        eprintln!("usage: cargo bench --bench speed -- [{}]...", ROWS.map(|(name, _)| name).join("|"));
        return ExitCode::from(2);
    }
    for (name, measure) in ROWS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name)) {
        println!("\n## {name}");
        measure();
    }
    ExitCode::SUCCESS
}
