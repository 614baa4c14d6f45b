//! `.env`, as people write it.
//!
//! The libraries for it follow a shell's grammar, which would silently cut a password at `$`, and refuse one with a space.

use std::ops::Range;
use std::path::Path;

use super::{ConfigError, read_text};

pub const FILE_NAME: &str = ".env";

pub struct Variable {
    pub name: String,
    pub value: String,
    /// Counted from 0.
    lines: Range<usize>,
}

/// Variables that are already set win. Call it before any thread starts.
pub(super) fn load(folder: &Path) -> Result<(), ConfigError> {
    // The last line for a name counts, as in a shell.
    for Variable { name, value, .. } in read(folder)?.into_iter().rev() {
        if std::env::var_os(&name).is_none() {
            // SAFETY: no other thread runs yet. `parse` has refused the names and values on which this panics.
            unsafe { std::env::set_var(name, value) };
        }
    }
    Ok(())
}

pub fn read(folder: &Path) -> Result<Vec<Variable>, ConfigError> {
    let path = folder.join(FILE_NAME);
    parse(&text_of(&path)?, &path)
}

/// The text of `folder`'s file with these variables set, and its other lines as they were.
pub fn with(folder: &Path, new: &[(String, String)]) -> Result<String, ConfigError> {
    let path = folder.join(FILE_NAME);
    let text = text_of(&path)?;
    let mut replaced = parse(&text, &path)?;
    replaced.retain(|old| new.iter().any(|(name, _)| *name == old.name));
    let kept = text.lines().enumerate().filter(|(at, _)| !replaced.iter().any(|old| old.lines.contains(at)));
    Ok(kept.map(|(_, kept)| format!("{kept}\n")).chain(new.iter().map(|(name, value)| line(name, value))).collect())
}

fn text_of(path: &Path) -> Result<String, ConfigError> {
    if path.is_file() { read_text(path) } else { Ok(String::new()) }
}

/// `parse` reads this back as `value`.
pub(super) fn line(name: &str, value: &str) -> String {
    if !value.contains(['\'', '\\', '\n']) {
        return format!("{name}='{value}'\n");
    }
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$").replace('\n', "\\n");
    format!("{name}=\"{escaped}\"\n")
}

pub(super) fn parse(text: &str, path: &Path) -> Result<Vec<Variable>, ConfigError> {
    let mut variables: Vec<Variable> = Vec::new();
    let mut lines = text.lines().enumerate().peekable();
    while let Some((at, line)) = lines.next() {
        let error = |problem: &str| ConfigError(format!("{}, line {}: {problem}", path.display(), at + 1));
        let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if line.is_empty() || line.starts_with('#') || line.starts_with("```") {
            continue;
        }
        let (name, rest) = line.split_once('=').ok_or_else(|| error("expected NAME=value"))?;
        let name = name.strip_prefix("export ").unwrap_or(name).trim();
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
        {
            return Err(error("expected NAME=value, with a name of letters, digits and `_`"));
        }
        let earlier = |name: &str| {
            let in_file = || variables.iter().rfind(|variable| variable.name == name).map(|it| it.value.clone());
            std::env::var(name).ok().or_else(in_file)
        };
        let value = value(rest, lines.by_ref().map(|(_, line)| line), earlier).map_err(error)?;
        let end = lines.peek().map_or(usize::MAX, |(next, _)| *next);
        variables.push(Variable { name: name.into(), value, lines: at..end });
    }
    Ok(variables)
}

/// A quoted value may go on in `more` lines. Only `${NAME}` is expanded, and not in single quotes.
fn value<'a>(
    first: &'a str,
    more: impl Iterator<Item = &'a str>,
    earlier: impl Fn(&str) -> Option<String>,
) -> Result<String, &'static str> {
    const MAX_BYTES: usize = 64 << 10;
    let trimmed = first.trim_start();
    if trimmed.starts_with(['“', '”', '„', '‘', '’']) {
        return Err("the value has curly quotes; type straight ones (')");
    }
    let quote = trimmed.chars().next().filter(|c| matches!(c, '\'' | '"'));
    let comment = first.find(" #").into_iter().chain(first.find("\t#")).min();
    let bare = comment.and_then(|at| first.get(..at)).unwrap_or(first).trim();
    let start = if quote.is_some() { trimmed.get(1..).unwrap_or_default() } else { bare };
    let (mut value, mut chars, mut more) = (String::new(), start.chars(), more);
    while value.len() <= MAX_BYTES {
        match (chars.next(), quote) {
            (None, None) => return Ok(value),
            (None, Some(_)) => {
                chars = more.next().ok_or("the quote is never closed")?.chars();
                value.push('\n');
            }
            (Some('\0'), _) => return Err("the value holds a NUL; save the file again as UTF-8"),
            (Some(c), Some(quote)) if c == quote => {
                let after = chars.as_str().trim();
                let ends = after.is_empty() || after.starts_with('#');
                return if ends {
                    Ok(value)
                } else {
                    Err("text follows the closing quote; use the other kind of quote")
                };
            }
            (Some('\\'), Some('"')) if chars.as_str().starts_with(['\\', '"', '$', 'n']) => {
                value.extend(chars.next().map(|c| if c == 'n' { '\n' } else { c }));
            }
            (Some('$'), None | Some('"')) if let Some((name, rest)) = reference(chars.as_str()) => {
                value += &earlier(name).ok_or("a ${NAME} is not set; in single quotes it is taken as it stands")?;
                chars = rest.chars();
            }
            (Some(c), _) => value.push(c),
        }
    }
    Err("the value is longer than 64 KiB")
}

fn reference(text: &str) -> Option<(&str, &str)> {
    let rest = text.strip_prefix('{')?;
    let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    Some((name, rest.strip_prefix('}')?)).filter(|_| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last(text: &str) -> Result<String, String> {
        parse(text, Path::new(".env")).map(|mut all| all.pop().unwrap().value).map_err(|error| error.0)
    }

    #[test]
    fn a_value_is_taken_as_it_was_pasted() {
        for (text, value) in [
            ("P=abcd efgh ijkl mnop", "abcd efgh ijkl mnop"),
            ("P=pa$$word#1\\x", "pa$$word#1\\x"),
            ("P=it's", "it's"),
            ("  export P\u{a0}= x \t# a comment", "x"),
            ("```sh\nP=\"a \\\"b\\\" $c\" # d\n```", "a \"b\" $c"),
            ("P='one\n# two'", "one\n# two"),
            ("POSTROOM_A=a\nP=${POSTROOM_A}/b", "a/b"),
            ("P='${POSTROOM_A}'", "${POSTROOM_A}"),
            ("P=", ""),
        ] {
            assert_eq!(last(text).as_deref(), Ok(value), "{text}");
        }
    }

    #[test]
    fn a_doubtful_line_is_named_and_not_quoted() {
        for text in ["P: hush", "P='hush", "P=“hush”", "P='hush'y", "P=hush${POSTROOM_UNSET}", "hush hush=", "P=hush\0"]
        {
            let error = last(&format!("# note\n{text}")).unwrap_err();
            assert!(error.contains("line 2") && !error.contains("hush"), "{error}");
        }
    }

    proptest::proptest! {
        #[test]
        fn what_is_written_is_read_back(value in "[ a#$'\"\\\\{}n\né=]{0,12}") {
            let text = line("P", &value);
            assert_eq!(last(&text).unwrap(), value);
        }
    }
}
