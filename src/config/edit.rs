//! Changing the file for the operator, with every other byte left as it was.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use toml::de::DeTable;

use super::typing::{plain_key, tidy};
use crate::action::Mode;
use crate::text;

pub fn set_mode(file: &Path, mode: Mode) -> Result<()> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    replace(file, &with_mode(&bytes, mode).context("the file has changed meanwhile; try again")?, 0o644)
}

fn with_mode(bytes: &[u8], mode: Mode) -> Option<Vec<u8>> {
    let encoding = text::encoding(bytes);
    let (bom, body) = bytes.split_at(Encoding::for_bom(bytes).map_or(0, |(_, length)| length));
    let mut text = encoding.decode_without_bom_handling_and_without_replacement(body)?.into_owned();
    let tidied = tidy(&text);
    let root = DeTable::parse(&tidied).ok()?.into_inner();
    match root.iter().find(|(key, _)| plain_key(key.get_ref()) == "mode") {
        Some((_, value)) => text.replace_range(value.span(), &format!("\"{mode}\"")),
        None => {
            // Below an editor's `#:schema`, which has to come first.
            let at = if tidied.starts_with("#:") { tidied.find('\n').map_or(0, |end| end + 1) } else { 0 };
            let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
            text.insert_str(at, &format!("mode = \"{mode}\"{end}"));
        }
    }
    let unit = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
    let body = if encoding == UTF_8 { text.into_bytes() } else { text.encode_utf16().flat_map(unit).collect() };
    Some([bom, &body].concat())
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
    fn only_the_mode_changes_however_the_file_was_saved() {
        let utf16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
        for (before, after) in [
            ("# é mode = 1\r\nMode\u{a0}= 'act'  # why\r\n", "# é mode = 1\r\nMode\u{a0}= \"shadow\"  # why\r\n"),
            ("[x]\r\nmode = 'act'\r\n", "mode = \"shadow\"\r\n[x]\r\nmode = 'act'\r\n"),
            ("#:schema s.json\n[x]", "#:schema s.json\nmode = \"shadow\"\n[x]"),
        ] {
            let saves: [&dyn Fn(&str) -> _; 3] = [&|it| Vec::from(it), &|it| format!("\u{feff}{it}").into(), &utf16];
            for save in saves {
                assert_eq!(with_mode(&save(before), Mode::Shadow), Some(save(after)), "{before}");
            }
        }
    }
}
