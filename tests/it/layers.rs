//! Imports between the modules run one way.

use std::path::Path;

use regex::Regex;

use crate::support::{files_in, read_text};

/// From the lowest. A module imports only from its own layer and those before it. A path covers what lies under it,
/// unless a longer path is listed too.
const LAYERS: &[&str] = &[
    "domain",
    "meeting/calendar",
    "meeting",
    "mail",
    "triage",
    "meeting/answer",
    "triage/plan",
    "evidence",
    "config",
    "store",
    "connector",
    "triage/adviser",
    "triage/encoder",
    "dispatch",
    "installation",
    "meeting/consult",
    "agent",
    "http",
    "daemon",
    "backup",
    "backtest",
    "acceptance",
    "validation",
    "cli",
];

fn layer(path: &str) -> Option<usize> {
    let covers = |layer: &str| format!("{path}/").starts_with(&format!("{layer}/"));
    (0..LAYERS.len()).filter(|&at| covers(LAYERS[at])).max_by_key(|&at| LAYERS[at].len())
}

#[test]
fn no_module_imports_from_a_higher_layer() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let passed_over = Regex::new(r"^(lib\.rs|main\.rs|fuzz/)|/tests(/|\.rs)|/fuzz\.rs").unwrap();
    let inline_tests = Regex::new(r"(?ms)^#\[cfg\(test\)\]\nmod \w+ \{$.*?^\}").unwrap();
    let import = Regex::new(r"\bcrate::(\w+(?:::\w+)?)").unwrap();
    let mut faults = Vec::new();
    for file in files_in(&src) {
        let name = file.strip_prefix(&src).unwrap().to_str().unwrap();
        let Some(module) = name.strip_suffix(".rs").filter(|_| !passed_over.is_match(name)) else { continue };
        let Some(own) = layer(module) else {
            faults.push(format!("src/{name} is in no layer"));
            continue;
        };
        let text = read_text(&file);
        for found in import.captures_iter(&inline_tests.replace_all(&text, "")) {
            if layer(&found[1].replace("::", "/")).is_none_or(|its| its > own) {
                faults.push(format!("src/{name} imports `{}`, which is above its layer, {}", &found[1], LAYERS[own]));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
