//! The providers, and how each differs.

#[derive(Debug, PartialEq, Eq)]
pub struct Provider {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// Absent where each customer has their own.
    pub base_url: Option<&'static str>,
    /// The variable in which the provider's own tools look for another base URL.
    pub url_variable: Option<&'static str>,
    /// Empty for a provider that runs locally.
    pub key_variables: &'static [&'static str],
    /// The header that carries the key, unless it is a bearer token.
    pub key_header: Option<&'static str>,
    pub default_model: Option<&'static str>,
    /// What OpenRouter puts before the names of this provider's models.
    pub vendor: Option<&'static str>,
    /// OpenRouter's own names for the models that it does not simply put the vendor before.
    pub routed_names: &'static [(&'static str, &'static str)],
    /// The most tools that a request may have.
    pub max_tools: usize,
    pub json: JsonMode,
    /// It wants `max_completion_tokens` instead of `max_tokens`.
    pub completion_cap: bool,
    /// The fields of a reply that must go back in later requests. Any other may be refused.
    pub echoed: &'static [&'static str],
}

/// The most that a provider can be asked to enforce.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonMode {
    Schema,
    Object,
    Prompt,
}

const USUAL: Provider = Provider {
    name: "",
    aliases: &[],
    base_url: None,
    url_variable: None,
    key_variables: &[],
    key_header: None,
    default_model: None,
    vendor: None,
    routed_names: &[],
    max_tools: 128,
    json: JsonMode::Object,
    completion_cap: false,
    echoed: &[],
};

pub const OPENROUTER: Provider = Provider {
    name: "openrouter",
    base_url: Some("https://openrouter.ai/api/v1"),
    url_variable: Some("OPENROUTER_BASE_URL"),
    key_variables: &["OPENROUTER_API_KEY"],
    default_model: Some("google/gemini-3.5-flash"),
    json: JsonMode::Schema,
    echoed: &["reasoning_details"],
    ..USUAL
};

pub const PROVIDERS: &[Provider] = &[
    Provider {
        name: "openai",
        base_url: Some("https://api.openai.com/v1"),
        url_variable: Some("OPENAI_BASE_URL"),
        key_variables: &["OPENAI_API_KEY"],
        default_model: Some("gpt-6.1-terra"),
        vendor: Some("openai"),
        json: JsonMode::Schema,
        completion_cap: true,
        // OpenAI sends none, but a compatible server that does wants it back.
        echoed: &["reasoning_content"],
        ..USUAL
    },
    Provider {
        name: "azure",
        url_variable: Some("AZURE_OPENAI_ENDPOINT"),
        key_variables: &["AZURE_OPENAI_API_KEY"],
        key_header: Some("api-key"),
        json: JsonMode::Schema,
        completion_cap: true,
        ..USUAL
    },
    Provider {
        name: "anthropic",
        base_url: Some("https://api.anthropic.com/v1"),
        url_variable: Some("ANTHROPIC_BASE_URL"),
        key_variables: &["ANTHROPIC_API_KEY"],
        key_header: Some("x-api-key"),
        default_model: Some("claude-haiku-5-5"),
        vendor: Some("anthropic"),
        routed_names: &[
            ("claude-haiku-4-5", "anthropic/claude-haiku-4.5"),
            ("claude-haiku-5-5", "anthropic/claude-haiku-5.5"),
            ("claude-sonnet-5-5", "anthropic/claude-sonnet-5.5"),
            ("claude-opus-5-5", "anthropic/claude-opus-5.5"),
        ],
        max_tools: usize::MAX,
        json: JsonMode::Prompt,
        ..USUAL
    },
    Provider { name: "ollama", base_url: Some("http://localhost:11434/v1"), json: JsonMode::Schema, ..USUAL },
    Provider {
        name: "groq",
        base_url: Some("https://api.groq.com/openai/v1"),
        key_variables: &["GROQ_API_KEY"],
        default_model: Some("openai/gpt-oss-20b"),
        completion_cap: true,
        ..USUAL
    },
    Provider {
        name: "deepseek",
        base_url: Some("https://api.deepseek.com"),
        key_variables: &["DEEPSEEK_API_KEY"],
        default_model: Some("deepseek-flash"),
        vendor: Some("deepseek"),
        echoed: &["reasoning_content"],
        ..USUAL
    },
    Provider {
        name: "kimi",
        aliases: &["moonshot"],
        base_url: Some("https://api.moonshot.cn/v1"),
        key_variables: &["KIMI_API_KEY", "MOONSHOT_API_KEY"],
        default_model: Some("kimi-k3"),
        vendor: Some("moonshotai"),
        echoed: &["reasoning_content"],
        ..USUAL
    },
    Provider {
        name: "dashscope",
        aliases: &["qwen", "bailian"],
        base_url: Some("https://dashscope.aliyuncs.com/compatible-mode/v1"),
        url_variable: Some("DASHSCOPE_BASE_URL"),
        key_variables: &["DASHSCOPE_API_KEY"],
        default_model: Some("qwen-plus"),
        vendor: Some("qwen"),
        echoed: &["reasoning_content"],
        ..USUAL
    },
    Provider {
        name: "siliconflow",
        base_url: Some("https://api.siliconflow.cn/v1"),
        key_variables: &["SILICONFLOW_API_KEY"],
        default_model: Some("deepseek-ai/DeepSeek-V4-Flash"),
        routed_names: &[("deepseek-ai/DeepSeek-V4-Flash", "deepseek/deepseek-v4-flash")],
        json: JsonMode::Prompt,
        echoed: &["reasoning_content"],
        ..USUAL
    },
    Provider {
        name: "doubao",
        base_url: Some("https://ark.cn-beijing.volces.com/api/v3"),
        key_variables: &["DOUBAO_API_KEY", "ARK_API_KEY"],
        default_model: Some("doubao-seed-2-0-lite-260428"),
        json: JsonMode::Schema,
        echoed: &["reasoning_content", "encrypted_content"],
        ..USUAL
    },
    OPENROUTER,
];

impl Provider {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let name = name.trim().to_lowercase();
        PROVIDERS.iter().find(|provider| provider.name == name || provider.aliases.contains(&&*name)).ok_or_else(|| {
            let names: Vec<_> = PROVIDERS.iter().map(|provider| provider.name).collect();
            format!(
                "unknown provider `{name}`; it is one of {} or none, and any compatible server is openai with a `base_url`",
                names.join(", ")
            )
        })
    }

    pub fn is_anthropic(&self) -> bool {
        self.name == "anthropic"
    }

    /// OpenRouter's name for one of this provider's models, where it can be told.
    pub fn routed(&self, model: &str) -> Option<String> {
        match self.routed_names.iter().find(|(own, _)| *own == model) {
            Some((_, routed)) => Some((*routed).into()),
            None if model.contains('/') => Some(model.to_lowercase()),
            None => Some(format!("{}/{model}", self.vendor?)),
        }
    }
}
