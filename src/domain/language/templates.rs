//! The words of replies in each language: those built in, and the owner's own over them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{ENGLISH, LANGUAGES};

const MAX_TEMPLATE_BYTES: usize = 4000;
const BUILT_IN: [(&str, &str); 9] = [
    (ENGLISH, include_str!("templates/en.toml")),
    ("zh", include_str!("templates/zh.toml")),
    ("de", include_str!("templates/de.toml")),
    ("fr", include_str!("templates/fr.toml")),
    ("es", include_str!("templates/es.toml")),
    ("it", include_str!("templates/it.toml")),
    ("pt", include_str!("templates/pt.toml")),
    ("nl", include_str!("templates/nl.toml")),
    ("ja", include_str!("templates/ja.toml")),
];

type ByName = BTreeMap<String, String>;

/// The owner's templates, by language.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "BTreeMap<String, ByName>")]
pub struct Templates(Arc<BTreeMap<String, ByName>>);

/// Every template, in one language where it has one and otherwise in English.
pub struct Phrasebook(ByName);

impl TryFrom<BTreeMap<String, ByName>> for Templates {
    type Error = String;

    fn try_from(languages: BTreeMap<String, ByName>) -> Result<Self, String> {
        let english = built_in(ENGLISH);
        for (language, templates) in &languages {
            if !LANGUAGES.contains(&language.as_str()) {
                return Err(format!("`{language}` is not a language that is recognised: {}", LANGUAGES.join(", ")));
            }
            for (name, text) in templates {
                check(name, text, &english).map_err(|problem| format!("the template `{language}.{name}` {problem}"))?;
            }
        }
        Ok(Self(Arc::new(languages)))
    }
}

fn check(name: &str, text: &str, english: &ByName) -> Result<(), String> {
    let names = || english.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let model = english.get(name).ok_or_else(|| format!("does not exist; the templates are {}", names()))?;
    let known: Vec<_> = placeholders(model).collect();
    if let Some(unknown) = placeholders(text).find(|placeholder| !known.contains(placeholder)) {
        return Err(format!("cannot fill in {{{unknown}}}; the built-in one is {model:?}"));
    }
    let words = model.split_whitespace().count();
    match name {
        _ if text.len() > MAX_TEMPLATE_BYTES => Err(format!("is over {MAX_TEMPLATE_BYTES} bytes")),
        "letter" if !text.contains("{text}") => Err("needs {text}, where the answer goes".into()),
        "weekdays" | "months" if text.split_whitespace().count() != words => Err(format!("needs {words} words")),
        _ => Ok(()),
    }
}

fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

fn built_in(language: &str) -> ByName {
    let text = BUILT_IN.iter().find(|(own, _)| *own == language);
    text.and_then(|(_, text)| toml::from_str(text).ok()).unwrap_or_default()
}

impl Templates {
    pub fn phrasebook(&self, language: &str) -> Phrasebook {
        let own = |language| self.0.get(language).cloned().unwrap_or_default();
        Phrasebook([built_in(ENGLISH), own(ENGLISH), built_in(language), own(language)].into_iter().flatten().collect())
    }
}

impl Phrasebook {
    /// In one pass, so that a value is never taken for a placeholder.
    pub fn fill(&self, name: &str, values: &[(&str, &str)]) -> String {
        let mut parts = self.0.get(name).map_or("", String::as_str).split('{');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let value = |(placeholder, rest)| Some([values.iter().find(|(own, _)| *own == placeholder)?.1, rest]);
            text.extend(part.split_once('}').and_then(value).unwrap_or(["{", part]));
        }
        text
    }

    /// One word of `weekdays` or `months`, from 0.
    pub fn word(&self, list: &str, position: u32) -> &str {
        self.0.get(list).and_then(|words| words.split_whitespace().nth(position as usize)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_built_in_language_has_every_template_with_the_same_placeholders() {
        let english = built_in(ENGLISH);
        assert!(english.contains_key("letter"));
        for (language, _) in BUILT_IN {
            let own = built_in(language);
            assert!(own.keys().eq(english.keys()), "{language}");
            for (name, text) in &own {
                assert_eq!(check(name, text, &english), Ok(()), "{language}.{name}");
                assert_eq!(placeholders(text).count(), placeholders(&english[name]).count(), "{language}.{name}");
            }
        }
    }
}
