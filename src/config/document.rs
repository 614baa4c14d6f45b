//! TOML to types, with errors that name the line and never quote it, since it may hold a secret.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::lenient::{Lenient, Mistake, Problem};
use super::secret::Secret;
use super::{ConfigError, typing, unknown};

const MAX_NAME_BYTES: usize = 64;

thread_local! {
    /// Serde hands a field no context, and a relative path needs the file's folder.
    static FOLDER: RefCell<PathBuf> = const { RefCell::new(PathBuf::new()) };
    static SECRETS: RefCell<Vec<Secret>> = const { RefCell::new(Vec::new()) };
}

pub fn note_secret(secret: &Secret) {
    SECRETS.with_borrow_mut(|secrets| secrets.push(secret.clone()));
}

/// Those of the file that is being read, whichever tables they are in.
pub fn secrets() -> Vec<Secret> {
    SECRETS.take()
}

/// For a file that is not TOML, whose relative paths start at `folder`.
pub fn begin_in(folder: &Path) {
    FOLDER.set(folder.to_owned());
    SECRETS.take();
}

/// The folder of the file that is being read.
pub fn folder() -> PathBuf {
    FOLDER.with_borrow(Clone::clone)
}

#[derive(Debug, Clone)]
pub struct Named<T> {
    pub name: String,
    pub config: T,
}

pub struct Document<'a> {
    origin: Origin<'a>,
    root: Table<'a>,
}

#[derive(Clone, Copy)]
struct Origin<'a> {
    text: &'a str,
    file: Option<&'a Path>,
}

/// A table whose keys are taken one by one, and the rest as a struct. A serde enum tagged by `kind`
/// would do the same, but it forgets where each key stood.
pub struct Table<'a> {
    origin: Origin<'a>,
    span: Range<usize>,
    keys: DeTable<'a>,
    taken: Vec<&'static str>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str, file: Option<&'a Path>, folder: &Path) -> Result<Self, ConfigError> {
        FOLDER.set(folder.to_owned());
        let origin = Origin { text, file };
        SECRETS.take();
        let keys = DeTable::parse(text).map_err(|e| origin.syntax_error(e.span().unwrap_or(0..0), e.message()))?;
        Ok(Self { origin, root: Table { origin, span: 0..0, keys: keys.into_inner(), taken: Vec::new() } })
    }

    pub fn list<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(Table<'a>) -> Result<T, ConfigError>,
    ) -> Result<Vec<T>, ConfigError> {
        let origin = self.origin;
        let misshapen = |span| origin.error(span, &format!("write each entry under its own `[[{key}]]`"));
        let Some(list) = self.root.take(key) else { return Ok(Vec::new()) };
        let span = list.span();
        let DeValue::Array(entries) = list.into_inner() else { return Err(misshapen(span)) };
        entries
            .into_iter()
            .map(|entry| match (entry.span(), entry.into_inner()) {
                (span, DeValue::Table(keys)) => read(Table { origin, span, keys, taken: Vec::new() }),
                _ => Err(misshapen(span.clone())),
            })
            .collect()
    }

    /// An entry with no `name` is named for its kind.
    pub fn named_list<T>(
        &mut self,
        key: &'static str,
        read: impl Fn(Table<'a>) -> Result<T, ConfigError>,
    ) -> Result<Vec<Named<T>>, ConfigError> {
        let mut names = Vec::new();
        self.list(key, |mut table| {
            let kind =
                table.find("kind").and_then(|key| table.keys.get(&key)?.get_ref().as_str()).map(typing::plain_key);
            let name = table.take_text("name")?.map(Spanned::into_inner).or(kind).unwrap_or_else(|| key.into());
            let plain = name.chars().all(|c| c.is_alphanumeric() || "-_.@ ".contains(c));
            if name.is_empty() || name.len() > MAX_NAME_BYTES || !plain {
                return Err(table.error(&format!("a name is 1 to {MAX_NAME_BYTES} letters, digits, spaces or `-_.@`")));
            }
            if names.contains(&name) {
                return Err(table.error(&format!("another `[[{key}]]` is named `{name}`; give each its own `name`")));
            }
            names.push(name.clone());
            Ok(Named { name, config: read(table)? })
        })
    }

    pub fn finish<T: DeserializeOwned>(self) -> Result<T, ConfigError> {
        self.root.finish(|_| Ok(()))
    }
}

impl<'a> Table<'a> {
    /// `key` as the file spells it.
    fn find(&self, key: &str) -> Option<Spanned<DeString<'a>>> {
        let exact = self.keys.get_key_value(key).map(|(found, _)| found);
        exact.or_else(|| self.keys.keys().find(|found| typing::plain_key(found.get_ref()) == key)).cloned()
    }

    fn take(&mut self, key: &'static str) -> Option<Spanned<DeValue<'a>>> {
        self.taken.push(key);
        self.keys.remove(&self.find(key)?)
    }

    fn take_text(&mut self, key: &'static str) -> Result<Option<Spanned<String>>, ConfigError> {
        let Some(value) = self.take(key) else { return Ok(None) };
        match value.get_ref().as_str() {
            Some(text) => Ok(Some(Spanned::new(value.span(), text.trim().to_owned()))),
            None => Err(self.origin.error(value.span(), &format!("`{key}` must be text in quotes"))),
        }
    }

    /// Takes `kind`, which must be one of `K`'s variants.
    pub fn kind<K: std::str::FromStr + strum::VariantNames>(&mut self) -> Result<K, ConfigError> {
        let kinds = K::VARIANTS.join(", ");
        let Some(kind) = self.take_text("kind")? else {
            return Err(match self.keys.keys().find(|key| strsim::damerau_levenshtein(key.get_ref(), "kind") <= 2) {
                Some(key) => self.origin.error(key.span(), &unknown_key(key.get_ref(), ["kind"])),
                None => self.error(&format!("`kind` is missing; it is one of {kinds}")),
            });
        };
        kind.get_ref().to_lowercase().parse().map_err(|_| {
            self.origin.error(kind.span(), &format!("`kind`: {}", unknown::value(kind.get_ref(), K::VARIANTS)))
        })
    }

    /// Takes `keys` as a struct of their own, which several kinds can share.
    pub fn part<T: DeserializeOwned>(
        &mut self,
        keys: &[&'static str],
        check: impl FnOnce(&T) -> Result<(), String>,
    ) -> Result<T, ConfigError> {
        self.taken.extend(keys);
        let mut take = |key: &'static str| {
            let (found, value) = self.keys.remove_entry(&self.find(key)?)?;
            Some((Spanned::new(found.span(), key.into()), value))
        };
        let keys = keys.iter().filter_map(|&key| take(key)).collect();
        Self { origin: self.origin, span: self.span.clone(), keys, taken: Vec::new() }.finish(check)
    }

    /// Reads the remaining keys, and lets `check` refuse the whole.
    pub fn finish<T: DeserializeOwned>(self, check: impl FnOnce(&T) -> Result<(), String>) -> Result<T, ConfigError> {
        let Self { origin, span, keys, taken } = self;
        let explain = |Mistake { span: at, problem }| {
            let problem = match problem {
                Problem::UnknownKey { key, valid } => unknown_key(&key, valid.iter().chain(&taken).copied()),
                Problem::Other(problem) => problem,
            };
            origin.error(at.unwrap_or(span.clone()), &problem)
        };
        let value = T::deserialize(Lenient(Spanned::new(span.clone(), DeValue::Table(keys)))).map_err(explain)?;
        check(&value).map_err(|problem| origin.error(span, &problem))?;
        Ok(value)
    }

    fn error(&self, problem: &str) -> ConfigError {
        self.origin.error(self.span.clone(), problem)
    }
}

impl Origin<'_> {
    fn syntax_error(self, span: Range<usize>, problem: &str) -> ConfigError {
        let above = self.text.bytes().take(span.start).filter(|&b| b == b'\n').count();
        match self.text.lines().nth(above).and_then(typing::cause) {
            Some(cause) => self.error(span, &format!("{problem}; {cause}")),
            None => self.error(span, problem),
        }
    }

    fn error(self, span: Range<usize>, problem: &str) -> ConfigError {
        let line = 1 + self.text.bytes().take(span.start).filter(|&b| b == b'\n').count();
        ConfigError(match self.file {
            Some(file) => format!("{}, line {line}: {problem}", file.display()),
            None => format!("in the environment: {problem}"),
        })
    }
}

/// The keys that people add at the end of a file, where TOML gives them to its last table.
const BEFORE_THE_TABLES: [&str; 3] = ["mode", "data_dir", "database"];

fn unknown_key<'k>(key: &str, valid: impl IntoIterator<Item = &'k str>) -> String {
    match unknown::nearest(key, valid) {
        Some(nearest) if nearest == typing::plain_key(key) => format!("`{nearest}` is given twice"),
        _ if BEFORE_THE_TABLES.contains(&key) => {
            format!("unknown key `{key}` in this table; move it to the top of the file, above the first table")
        }
        Some(nearest) => format!("unknown key `{key}`; the nearest valid key is `{nearest}`"),
        None => format!("unknown key `{key}`"),
    }
}
