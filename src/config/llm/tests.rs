use super::*;

fn resolve(table: &str, flags: &Choice, variables: &[(&str, &str)]) -> Result<Option<LlmConfig>, String> {
    let variable = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).to_owned());
    toml::from_str::<LlmTable>(table).map_err(|e| e.message().to_owned())?.resolve_in(flags, &variable)
}

fn config(table: &str, variables: &[(&str, &str)]) -> LlmConfig {
    resolve(table, &Choice::default(), variables).unwrap().unwrap()
}

fn key_variable(config: &LlmConfig) -> Option<&str> {
    if let Secret::Env(name) = config.api_key.as_ref()? { Some(name) } else { Some("(written)") }
}

const ROUTER_KEY: (&str, &str) = ("OPENROUTER_API_KEY", "k");

#[test]
fn keys_alone_choose_no_provider() {
    let variables = [("OPENAI_API_KEY", "k"), ("KIMI_API_KEY", "k"), ROUTER_KEY, ("LLM_MODEL", "m")];
    assert!(resolve("", &Choice::default(), &variables).unwrap().is_none());
    assert!(resolve("provider = 'openai'", &Choice::default(), &[("LLM_PROVIDER", "none")]).unwrap().is_none());
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let (file, variables) = ("provider = 'groq'\nmodel = 'a'", [("LLM_PROVIDER", "Qwen"), ("LLM_MODEL", "b")]);
    let flags = Choice { provider: Some("moonshot".into()), model: Some("c".into()) };
    let all = [config(file, &[]), config(file, &variables), resolve(file, &flags, &variables).unwrap().unwrap()];
    assert_eq!(all.map(|c| format!("{} {}", c.provider.name, c.model)), ["groq a", "dashscope b", "kimi c"]);
}

#[test]
fn the_files_key_and_url_do_not_reach_another_provider() {
    let file = "provider = 'openai'\napi_key = 'secret'\nbase_url = 'https://llm.example.com'\ndaily_tokens = 7";
    let other = config(file, &[("LLM_PROVIDER", "doubao"), ("ARK_API_KEY", "k")]);
    assert_eq!(key_variable(&other), Some("ARK_API_KEY"));
    assert_eq!((other.base_url.as_str(), other.daily_tokens), ("https://ark.cn-beijing.volces.com/api/v3", 7));
}

#[test]
fn a_hosted_provider_without_its_key_falls_back_to_openrouter() {
    let routed = config("provider = 'kimi'\nmodel = 'kimi-k3'\nextra_body = { thinking = 1 }", &[ROUTER_KEY]);
    assert_eq!((routed.provider.name, routed.model.as_str()), ("openrouter", "moonshotai/kimi-k3"));
    assert_eq!(key_variable(&routed), Some("OPENROUTER_API_KEY"));
    assert!(routed.extra_body.is_empty());
    assert!(routed.fallback_notice().unwrap().contains("KIMI_API_KEY"));
    assert_eq!(routed.with_model("kimi-k2").model, "moonshotai/kimi-k2");
    let claude = config("provider = 'anthropic'\nmodel = 'claude-haiku-4-5'", &[ROUTER_KEY]);
    assert_eq!(claude.model, "anthropic/claude-haiku-4.5");
    assert_eq!(config("provider = 'doubao'\nmodel = 'ep-1'\nopenrouter_model = 'a/b'", &[ROUTER_KEY]).model, "a/b");
}

#[test]
fn nothing_else_falls_back() {
    for (file, key) in [
        ("provider = 'ollama'\nmodel = 'm'", None),
        ("provider = 'openai'\nbase_url = 'https://llm.example.com/v1'", None),
        ("provider = 'azure'\nmodel = 'm'\nbase_url = 'https://x.example.com'", None),
        ("provider = 'groq'\napi_key = 'secret'", Some("(written)")),
        ("provider = 'kimi'", Some("MOONSHOT_API_KEY")),
    ] {
        let config = config(file, &[ROUTER_KEY, ("MOONSHOT_API_KEY", "k")]);
        assert_eq!((config.instead_of, key_variable(&config)), (None, key), "{file}");
    }
}

#[test]
fn a_base_url_keeps_its_path() {
    for (provider, written, used) in [
        ("openai", "https://x.example.com", "https://x.example.com/"),
        ("openai", "https://x.example.com/a/v2/chat/completions", "https://x.example.com/a/v2"),
        ("ollama", "http://localhost:1/", "http://localhost:1/v1"),
        ("azure", "https://x.example.com", "https://x.example.com/openai/v1"),
        ("azure", "https://x.example.com/d/m?api-version=1", "https://x.example.com/d/m?api-version=1"),
    ] {
        let file = format!("provider = '{provider}'\nmodel = 'm'\nbase_url = '{written}'");
        assert_eq!(config(&file, &[]).base_url.as_str(), used);
    }
}

#[test]
fn mistakes_are_named() {
    for (file, words) in [
        ("provider = 'opnai'", "one of openai, azure"),
        ("provider = 'ollama'", "needs a `model`"),
        ("provider = 'azure'\nmodel = 'm'", "needs `base_url`"),
        ("provider = 'openai'\nbase_url = 'http://llm.example.com'", "allow_plaintext"),
    ] {
        let problem = resolve(file, &Choice::default(), &[ROUTER_KEY]).unwrap_err();
        assert!(problem.contains(words), "{problem}");
    }
}
