//! The manual's commands and links.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::Regex;

use crate::support::postroom::Postroom;
use crate::support::{files_in, read_text};

/// These wait for a person, run for ever or use the network, so only their arguments are checked.
const NOT_RUN: [&str; 9] = ["run", "init", "login", "chat", "mcp", "model", "acceptance", "--serve", "--provider"];

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages =
        [files_in(&root.join("docs")), files_in(&root.join("validation")), vec![root.join("README.md")]].concat();
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages
}

#[test]
fn each_command_in_the_manual_is_understood() {
    let postroom = Postroom::unconfigured();
    postroom.run(&["demo", "--dir", "."]).exits(0);
    let program = Path::new(env!("CARGO_BIN_EXE_postroom")).parent().unwrap();
    let command = Regex::new(r"(?m)^ *(postroom (?:.*\\\n)*.*?)(?:\s+[#|>].*)?$").unwrap();
    let mut count = 0;
    for page in pages() {
        for found in command.captures_iter(&read_text(&page)) {
            let line = &found[1];
            let checked_only = line.split(' ').any(|word| NOT_RUN.contains(&word) || word.contains("://"));
            let output = Command::new("sh")
                .args(["-c", &format!("timeout 60 {line} {}", if checked_only { "--help" } else { "" })])
                .env_clear()
                .envs([
                    ("PATH", format!("{}:/usr/bin:/bin", program.display())),
                    ("HOME", postroom.path("home").display().to_string()),
                ])
                .current_dir(postroom.path(""))
                .stdin(Stdio::null())
                .output()
                .unwrap();
            // An example may name a file or a channel that the demo lacks, which Postroom then says in its own words.
            let said = String::from_utf8_lossy(&output.stderr);
            let understood = matches!(output.status.code(), Some(0..=3))
                && !said.contains("try '--help'")
                && !said.starts_with("sh:");
            assert!(understood, "{}: {line}\n{said}", page.display());
            count += 1;
        }
    }
    assert!(count > 30, "{count}");
}

#[test]
fn each_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |line: &str| {
        line.trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for page in pages() {
        for found in link.captures_iter(&read_text(&page)) {
            let target = if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            let has = |heading: regex::Match| {
                read_text(&target).lines().any(|line| line.starts_with('#') && anchor(line) == heading.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
