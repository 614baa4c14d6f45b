//! `[llm]`, and the flags and variables that beat it.

mod provider;
#[cfg(test)]
mod tests;

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use url::Url;

use self::provider::OPENROUTER;
pub use self::provider::{JsonMode, Provider};
use super::ConfigError;
use super::secret::Secret;
use super::value::{Period, service_url};

#[derive(Debug, Clone)]
pub struct LlmConfig {
    pub provider: &'static Provider,
    /// The provider that was chosen, when it has no key and OpenRouter stands in.
    pub instead_of: Option<&'static Provider>,
    pub model: String,
    pub base_url: Url,
    pub custom_url: bool,
    pub api_key: Option<Secret>,
    pub timeout: Duration,
    pub max_tokens: u32,
    pub extra_body: Map<String, Value>,
    /// Whether triage asks the model.
    pub triage: bool,
    /// Whether the model words drafts.
    pub wording: bool,
    /// What triage may spend in a day.
    pub daily_tokens: u64,
}

/// The table as it is written.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LlmTable {
    #[serde(deserialize_with = "known_provider")]
    #[schemars(with = "Option<String>")]
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key: Option<Secret>,
    pub allow_plaintext: bool,
    pub openrouter_model: Option<String>,
    pub timeout: Option<Period>,
    pub max_tokens: Option<NonZeroU32>,
    pub extra_body: Map<String, Value>,
    pub triage: Option<bool>,
    pub wording: bool,
    pub daily_tokens: Option<NonZeroU64>,
}

/// `--provider` and `--model`.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Choice {
    /// The language model's provider, or `none` [default: $LLM_PROVIDER, else [llm] in the configuration]
    #[arg(long, global = true, value_name = "NAME")]
    pub provider: Option<String>,
    /// The language model [default: $LLM_MODEL, else [llm] in the configuration]
    #[arg(long, global = true, value_name = "NAME")]
    pub model: Option<String>,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl LlmTable {
    /// With no provider chosen there is no model, whatever keys lie in the environment.
    pub fn resolve(&self, flags: &Choice) -> Result<Option<LlmConfig>, ConfigError> {
        self.resolve_in(flags, &super::environment::variable)
            .map_err(|problem| ConfigError(format!("[llm]: {problem}")))
    }

    fn resolve_in(&self, flags: &Choice, variable: Variables<'_>) -> Result<Option<LlmConfig>, String> {
        let Some(name) = flags.provider.clone().or_else(|| variable("LLM_PROVIDER")).or(self.provider.clone()) else {
            if flags.model.is_some() {
                return Err("--model needs a provider; add --provider, or set LLM_PROVIDER".into());
            }
            if self.model.is_some() || self.base_url.is_some() {
                eprintln!("postroom: [llm] names no `provider`, so no language model is used");
            }
            return Ok(None);
        };
        let Some(chosen) = provider_named(&name)? else { return Ok(None) };
        // What the file says about one provider, its key above all, must not reach another.
        let same = self.provider.as_deref().is_none_or(|written| provider_named(written) == Ok(Some(chosen)));
        let own = if same { self.clone() } else { Self::default() };
        let model = flags.model.clone().or_else(|| variable("LLM_MODEL")).or(own.model);
        let model = model.map(|model| model.trim().to_owned()).filter(|model| !model.is_empty());
        let usual_url = |provider: &Provider| provider.url_variable.and_then(variable);
        let url = variable("LLM_BASE_URL").or(own.base_url).or_else(|| usual_url(chosen));
        let usual_key = |provider: &Provider| {
            provider.key_variables.iter().find(|name| variable(name).is_some()).map(|name| Secret::Env((*name).into()))
        };
        let api_key = own.api_key.or_else(|| usual_key(chosen));

        let needs_key = chosen.key_variables.first().filter(|_| url.is_none() && chosen.base_url.is_some());
        let lacks_key = api_key.as_ref().is_none_or(|key| matches!(key, Secret::Env(name) if variable(name).is_none()));
        let falls_back = needs_key.is_some() && lacks_key && *chosen != OPENROUTER && usual_key(&OPENROUTER).is_some();
        let (provider, model, url, api_key, extra_body) = if falls_back {
            let model = own.openrouter_model.or_else(|| chosen.routed(&model?));
            (&OPENROUTER, model, usual_url(&OPENROUTER), usual_key(&OPENROUTER), Map::new())
        } else {
            // The missing variable is reported when the key is first needed.
            let api_key = api_key.or_else(|| needs_key.map(|name| Secret::Env((*name).into())));
            (chosen, model, url, api_key, own.extra_body)
        };
        let model = model.or(provider.default_model.map(String::from));
        Ok(Some(LlmConfig {
            provider,
            instead_of: falls_back.then_some(chosen),
            model: model.ok_or_else(|| format!("{} needs a `model`, LLM_MODEL or --model", provider.name))?,
            base_url: base_url(provider, url.as_deref(), self.allow_plaintext)?,
            custom_url: url.is_some(),
            api_key,
            timeout: Period::or_seconds(self.timeout, 60),
            max_tokens: self.max_tokens.map_or(4096, NonZeroU32::get),
            extra_body,
            triage: self.triage.unwrap_or(true),
            wording: self.wording,
            daily_tokens: self.daily_tokens.map_or(500_000, NonZeroU64::get),
        }))
    }
}

impl LlmConfig {
    pub fn with_model(&self, model: &str) -> Self {
        let model = match self.instead_of {
            Some(chosen) => chosen.routed(model).unwrap_or_else(|| self.model.clone()),
            None => model.into(),
        };
        Self { model, ..self.clone() }
    }

    /// What the log and the preflight say when mail goes to another company than the chosen one.
    pub fn fallback_notice(&self) -> Option<String> {
        let chosen = self.instead_of?;
        Some(format!(
            "{} has no key, so OpenRouter is used instead: text goes to OpenRouter and its model {}; to stop that, \
             set {} or unset OPENROUTER_API_KEY",
            chosen.name,
            self.model,
            chosen.key_variables.first()?
        ))
    }
}

fn provider_named(name: &str) -> Result<Option<&'static Provider>, String> {
    if name.trim().eq_ignore_ascii_case("none") { Ok(None) } else { Provider::named(name).map(Some) }
}

fn known_provider<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(deserializer)?;
    provider_named(&name).map_err(D::Error::custom)?;
    Ok(Some(name))
}

/// A path is kept as it is. Only the three providers whose users know a bare host get their usual path.
fn base_url(provider: &Provider, custom: Option<&str>, allow_plaintext: bool) -> Result<Url, String> {
    let text = custom.or(provider.base_url).ok_or("azure needs `base_url`, such as https://NAME.openai.azure.com")?;
    let mut url = service_url(text.trim(), allow_plaintext).map_err(|problem| format!("`base_url`: {problem}"))?;
    let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
    url.set_path(match (provider.name, path.as_str()) {
        ("azure", "") => "/openai/v1",
        ("anthropic" | "ollama", "") => "/v1",
        _ => &path,
    });
    Ok(url)
}
