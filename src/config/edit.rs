//! Changing the file for the operator, with every other byte left as it was.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::ConfigError;
use super::typing::{plain_key, tidy};
use crate::domain::action::Mode;

/// A configuration file's text, and how it was saved. Changes are made at the places that the parser reports, since
/// writing the document anew would change its line ends and could not keep what pasting has added.
#[derive(Clone)]
pub struct Editor {
    text: String,
    encoding: &'static Encoding,
    has_bom: bool,
}

/// A table of the file.
#[derive(Debug, Clone, Copy)]
pub enum Entry {
    /// Such as `[owner]`.
    Table(&'static str),
    /// Such as the first `[[source]]`, counted from 0.
    InList(&'static str, usize),
}

impl Editor {
    pub fn open(file: &Path) -> Result<Self> {
        Ok(Self::new(&fs::read(file).with_context(|| format!("cannot read {}", file.display()))?))
    }

    pub fn new(bytes: &[u8]) -> Self {
        let (text, encoding, _) = UTF_8.decode(bytes);
        Self { text: text.into_owned(), encoding, has_bom: Encoding::for_bom(bytes).is_some() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn set_mode(&mut self, mode: Mode) -> Result<()> {
        let tidied = tidy(&self.text);
        match find(&parse(&tidied)?, "mode") {
            Some(value) => self.text.replace_range(value.span(), &format!("\"{mode}\"")),
            None => {
                // Below an editor's `#:schema`, which has to come first.
                let at = if tidied.starts_with("#:") { tidied.find('\n').map_or(0, |end| end + 1) } else { 0 };
                self.insert(at, &format!("mode = \"{mode}\"\n"));
            }
        }
        Ok(())
    }

    /// Adds tables at the end. Their headers take the file's own spelling, since `[[Source]]` is another list to TOML.
    pub fn append(&mut self, tables: &str) -> Result<()> {
        let (tidied, mut tables) = (tidy(&self.text), tables.to_owned());
        for key in parse(&tidied)?.keys().map(Spanned::get_ref) {
            for (open, close) in [("\n[[", "]]\n"), ("\n[", ".")] {
                tables = tables.replace(&format!("{open}{}{close}", plain_key(key)), &format!("{open}{key}{close}"));
            }
        }
        let unended = if tidied.is_empty() || tidied.ends_with('\n') { "" } else { "\n" };
        self.insert(self.text.len(), &format!("{unended}{tables}"));
        Ok(())
    }

    /// Sets a key to `value`, which is TOML. A new key goes below the table's last.
    pub fn set(&mut self, entry: Entry, key: &str, value: &str) -> Result<()> {
        let (tidied, line) = (tidy(&self.text), format!("{key} = {value}"));
        let root = parse(&tidied)?;
        let (name, table) = match entry {
            Entry::Table(name) if find(&root, name).is_none() => return self.append(&format!("\n[{name}]\n{line}\n")),
            Entry::Table(name) => (name, find(&root, name)),
            Entry::InList(name, at) => (name, find(&root, name).and_then(|list| list.get_ref().as_array()?.get(at))),
        };
        let has_header = |table: &&Spanned<DeValue<'_>>| tidied.get(table.span()).is_some_and(|it| it.starts_with('['));
        let found = table.filter(has_header).and_then(|table| Some((table.span(), table.get_ref().as_table()?)));
        let (header, keys) = found.ok_or_else(|| {
            ConfigError(format!("`{name}` has no header of its own in the file, so add `{line}` to it by hand"))
        })?;
        if let Some(old) = find(keys, key) {
            self.text.replace_range(old.span(), value);
            return Ok(());
        }
        // What follows a table inside this one, such as `[source.oauth]`, would belong to that.
        let is_own_line = |value: &&Spanned<DeValue<'_>>| !(value.get_ref().is_table() && has_header(value));
        let last = keys.values().filter(is_own_line).map(|value| value.span().end).max().unwrap_or(header.end);
        match tidied.get(last..).and_then(|rest| rest.find('\n')) {
            Some(rest_of_line) => self.insert(last + rest_of_line + 1, &format!("{line}\n")),
            None => self.insert(self.text.len(), &format!("\n{line}\n")),
        }
        Ok(())
    }

    fn insert(&mut self, at: usize, lines: &str) {
        let end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        self.text.insert_str(at, &lines.replace('\n', end));
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        replace(file, &self.bytes(), 0o644)
    }

    fn bytes(&self) -> Vec<u8> {
        let text = if self.has_bom { format!("\u{feff}{}", self.text) } else { self.text.clone() };
        // encoding_rs writes no UTF-16.
        let unit = if self.encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        if self.encoding == UTF_8 { text.into_bytes() } else { text.encode_utf16().flat_map(unit).collect() }
    }
}

fn parse(tidied: &str) -> Result<DeTable<'_>> {
    Ok(DeTable::parse(tidied).map_err(|e| ConfigError(format!("cannot edit the file: {}", e.message())))?.into_inner())
}

fn find<'t, 'a>(table: &'t DeTable<'a>, key: &str) -> Option<&'t Spanned<DeValue<'a>>> {
    table.iter().find(|(found, _)| plain_key(found.get_ref()) == key).map(|(_, value)| value)
}

pub fn set_mode(file: &Path, mode: Mode) -> Result<()> {
    let mut editor = Editor::open(file)?;
    editor.set_mode(mode)?;
    editor.save(file)
}

/// Writes the file whole or not at all. One that exists keeps its owner, its permissions and any link to it.
pub fn replace(file: &Path, bytes: &[u8], new_permissions: u32) -> Result<()> {
    let write = || {
        let real = file.canonicalize().or_else(|_| std::path::absolute(file))?;
        let mut new = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
        let old = fs::metadata(&real).ok();
        if let Some(old) = &old {
            fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
        let permissions = old.map_or(fs::Permissions::from_mode(new_permissions), |old| old.permissions());
        new.as_file().set_permissions(permissions)?;
        new.write_all(bytes)?;
        new.as_file().sync_all()?;
        new.persist(&real).map(drop).map_err(|lost| lost.error)
    };
    write().with_context(|| format!("cannot write {}; run this as the user who owns it and its folder", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_into_its_own_table_and_new_tables_follow_the_files_spelling() {
        let before = "[[Source]] # first\r\nkind = 'imap' # why\r\n\r\n# The client\r\n[Source.oauth]\r\na = 1\r\n\
                      [[person]]\r\nNotify = [\r\n] # none";
        let mut editor = Editor::new(before.as_bytes());
        editor.append("\n[[source]]\nkind = 'imap'\n[source.oauth]\nb = 2\n").unwrap();
        editor.set(Entry::InList("source", 0), "shared", "true").unwrap();
        editor.set(Entry::InList("source", 1), "owner", "'kim'").unwrap();
        editor.set(Entry::InList("person", 0), "notify", "['a']").unwrap();
        editor.set(Entry::Table("owner"), "notify", "['b']").unwrap();
        let after = "[[Source]] # first\nkind = 'imap' # why\nshared = true\n\n# The client\n[Source.oauth]\na = 1\n\
                     [[person]]\nNotify = ['a'] # none\n\n[[Source]]\nkind = 'imap'\nowner = 'kim'\n[Source.oauth]\nb = 2\n\
                     \n[owner]\nnotify = ['b']\n";
        assert_eq!(editor.text(), after.replace('\n', "\r\n"));

        let refusal = Editor::new(b"owner = { name = 'Sam' }").set(Entry::Table("owner"), "notify", "[]").unwrap_err();
        assert!(refusal.to_string().contains("add `notify = []` to it by hand"));
    }

    #[test]
    fn only_the_mode_changes_however_the_file_was_saved() {
        let utf16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
        for (before, after) in [
            ("# é mode = 1\r\nMode\u{a0}= 'act'  # why\r\n", "# é mode = 1\r\nMode\u{a0}= \"shadow\"  # why\r\n"),
            ("[x]\r\nmode = 'act'\r\n", "mode = \"shadow\"\r\n[x]\r\nmode = 'act'\r\n"),
            ("#:schema s.json\n[x]", "#:schema s.json\nmode = \"shadow\"\n[x]"),
        ] {
            let plain: fn(&str) -> Vec<u8> = |it| Vec::from(it);
            for save in [plain, |it| format!("\u{feff}{it}").into(), utf16] {
                let mut editor = Editor::new(&save(before));
                editor.set_mode(Mode::Shadow).unwrap();
                assert_eq!(editor.bytes(), save(after), "{before}");
            }
        }
    }
}
