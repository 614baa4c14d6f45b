//! Imports between the top-level modules run one way.

use std::path::Path;

use regex::Regex;

use crate::support::{files_in, read_text};

/// From the lowest. A module imports only from the layers before its own, but the vocabulary's may import each other.
const LAYERS: [&str; 15] = [
    "action button case failure id language llm local_time message owner rights route rule run scrub text timer verdict",
    "calendar",
    "meeting",
    "mail",
    "triage",
    "config evidence",
    "store",
    "connector",
    "adviser dispatch encoder",
    "installation",
    "agent",
    "http",
    "daemon",
    "acceptance backtest backup validation",
    "cli",
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.split(' ').any(|name| name == module))
}

#[test]
fn no_module_imports_from_a_higher_layer() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let passed_over = Regex::new(r"^(lib\.rs|main\.rs|fuzz/|link/)|/tests(/|\.rs)").unwrap();
    let inline_tests = Regex::new(r"(?ms)^#\[cfg\(test\)\]\nmod \w+ \{$.*?^\}").unwrap();
    let import = Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap();
    let path = Regex::new(r"(\w+)(?:::\w+)*(?:::\{[^{}]*\})?").unwrap();
    let mut faults = Vec::new();
    for file in files_in(&src) {
        let name = file.strip_prefix(&src).unwrap().to_str().unwrap();
        if !name.ends_with(".rs") || passed_over.is_match(name) {
            continue;
        }
        let module = name.split(['/', '.']).next().unwrap();
        let Some(own) = layer(module) else {
            faults.push(format!("src/{name}: `{module}` is in no layer"));
            continue;
        };
        let text = read_text(&file);
        let code = inline_tests.replace_all(&text, "");
        for paths in import.captures_iter(&code) {
            for found in path.captures_iter(&paths[1]) {
                let other = &found[1];
                if other != module && layer(other).is_none_or(|its| its >= own && its > 0) {
                    faults.push(format!("src/{name} imports `{other}`, which is in no layer below `{module}`"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
