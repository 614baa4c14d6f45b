//! Which files a watch is about.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// What editors, office programs and downloaders call their unfinished work. Vim tries a folder with `4913`.
const TEMPORARY: &[&str] = &[
    ".*",
    "*~",
    "~$*",
    "#*#",
    "4913",
    "*.tmp",
    "*.temp",
    "*.swp",
    "*.part",
    "*.partial",
    "*.filepart",
    "*.download",
    "*.crdownload",
    "*.opdownload",
];

/// It is also the cursor, so that a wider scope does not make old files look new.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub recursive: bool,
    pub patterns: Vec<String>,
    pub ignore: Vec<String>,
}

impl Scope {
    /// Whether a file or a folder of this name is passed over.
    pub fn skips(&self, name: &str) -> bool {
        TEMPORARY.iter().copied().chain(self.ignore.iter().map(String::as_str)).any(|pattern| matches(pattern, name))
    }

    pub fn wants_file(&self, name: &str) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| matches(pattern, name))
    }

    /// `path` starts at the watched folder.
    pub fn covers(&self, path: &Path) -> bool {
        let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
        (self.recursive || names.len() == 1)
            && !names.iter().any(|name| self.skips(name))
            && names.last().is_some_and(|name| self.wants_file(name))
    }
}

/// `*` is any text and `?` any character. Only the last `*` is ever tried again, so no name takes long.
fn matches(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.chars(), name.chars());
    let mut star = None;
    loop {
        let wanted = pattern.next();
        if wanted == Some('*') {
            star = Some((pattern.clone(), name.clone()));
            continue;
        }
        match (wanted, name.next()) {
            (None, None) => return true,
            (Some(wanted), Some(found)) if wanted == '?' || wanted.eq_ignore_ascii_case(&found) => continue,
            _ => {}
        }
        let Some((after_star, rest)) = &mut star else { return false };
        if rest.next().is_none() {
            return false;
        }
        (pattern, name) = (after_star.clone(), rest.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_matches_the_whole_name_in_any_case() {
        for (pattern, name) in [("*.csv", "a.csv.CSV"), ("*", ""), ("r?port*", "réport"), ("*a*b", "xaxbab")] {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("*.csv", "a.csvx"), ("a?", "a"), ("a", "ba"), ("*a*a*a*a*a*a*b", &"a".repeat(255))] {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
    }
}
