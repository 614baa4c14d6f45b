//! The client against the strict stand-in, as each provider.

#[path = "../../../tests/it/support/llm/mod.rs"]
mod stand_in;

use std::time::Duration;

use serde_json::json;

use self::stand_in::{Answer, KEY, Model, PROVIDERS};
use super::*;
use crate::config::llm::{Choice, LlmTable};
use crate::evidence::receipt::CallOutcome;

fn client(model: &Model, keys: Value) -> Llm {
    net::tls::install_provider();
    let mut table = model.table();
    table.as_object_mut().unwrap().extend(keys.as_object().cloned().unwrap_or_default());
    let table: LlmTable = serde_json::from_value(table).unwrap();
    let flags = Choice { provider: table.provider.clone(), model: table.model.clone() };
    Llm::new(&table.resolve(&flags).unwrap().unwrap())
}

fn question() -> Request {
    Request { system: "Be brief.".into(), turns: vec![Turn::user("What time is it?")], ..Request::default() }
}

fn with_tools() -> Request {
    let parameters = json!({ "type": "object", "properties": { "zone": { "type": "string" } } });
    Request { tools: vec![ToolSpec { name: "clock".into(), description: "The time".into(), parameters }], ..question() }
}

fn with_schema() -> Request {
    let schema = json!({
        "type": "object", "properties": { "hour": { "type": "integer" } },
        "required": ["hour"], "additionalProperties": false,
    });
    Request { schema: Some(schema), ..question() }
}

async fn ask(llm: &Llm, request: &Request) -> Result<Completion, Failure> {
    llm.complete(request, &Receipts::default()).await
}

/// A conversation in which the model has made two calls, one of them broken, stored and read again.
async fn after_calls(model: &Model, llm: &Llm) -> Request {
    model.queue([Answer::Calls(vec![("clock".into(), r#"{"zone":"UTC"}"#.into()), ("clock".into(), "{zo".into())])]);
    let mut request = with_tools();
    let completion = ask(llm, &request).await.unwrap();
    assert_eq!((completion.stop, completion.text.as_str()), (Stop::ToolCalls, ""));
    assert_eq!(completion.tool_calls[0].arguments, r#"{"zone":"UTC"}"#);
    let results = completion.tool_calls.clone().into_iter().zip([("nine", false), ("bad arguments", true)]);
    request.turns.push(completion.into());
    request.turns.extend(results.map(|(call, (text, is_error))| Turn::ToolResult {
        call_id: call.id,
        text: text.into(),
        is_error,
    }));
    request.turns = serde_json::from_str(&serde_json::to_string(&request.turns).unwrap()).unwrap();
    request
}

#[tokio::test]
async fn every_provider_answers_in_json_at_the_first_try() {
    for (provider, ..) in PROVIDERS {
        let model = Model::start(provider);
        model.always(Answer::text("Here {you} are:\n```json\n{\"hour\": 9}\n```"));
        let completion = ask(&client(&model, json!({})), &with_schema()).await.unwrap();
        assert_eq!(completion.json(), Some(json!({ "hour": 9 })), "{provider}");
        assert!(completion.text.starts_with("Here"), "{provider}");
        assert_eq!((completion.usage, completion.stop), (Usage { input: 100, output: 20 }, Stop::Done), "{provider}");
        assert_eq!(model.refusals(), [""; 0], "{provider}");
        assert!(model.requests()[0].system().contains("\"hour\""), "{provider}");
    }
}

#[tokio::test]
async fn every_provider_gets_back_its_calls_and_the_reasoning_that_it_wants() {
    for (provider, ..) in PROVIDERS {
        let model = Model::start(provider);
        let llm = client(&model, json!({}));
        let request = after_calls(&model, &llm).await;
        model.queue([Answer::text("Nine.")]);
        assert_eq!(ask(&llm, &request).await.unwrap().text, "Nine.", "{provider}");
        assert_eq!(model.requests()[1].tool_results(), ["nine", "bad arguments"], "{provider}");
        let (signed, sealed) = (model.requests()[1].mentions("Let me think"), model.requests()[1].mentions("c2VhbGVk"));
        assert!((provider != "anthropic" || signed) && (provider != "openai-responses" || sealed), "{provider}");
        // Azure's deployment name hides a quirk, which is learnt once.
        assert_eq!(model.refusals().len(), usize::from(provider == "azure"), "{provider}: {:?}", model.refusals());
    }
}

#[tokio::test]
async fn reasoning_goes_to_no_other_provider() {
    let first = Model::start("kimi");
    let request = after_calls(&first, &client(&first, json!({}))).await;
    for provider in ["groq", "openai", "anthropic"] {
        let next = Model::start(provider);
        next.always(Answer::text("Nine."));
        ask(&client(&next, json!({})), &request).await.unwrap();
        assert!(!next.requests()[0].mentions("Let me think"), "{provider}");
    }
}

#[tokio::test]
async fn a_compatible_server_is_learnt_from_its_refusals() {
    for (server, refusals) in [("groq", 2), ("siliconflow", 2), ("dashscope", 2), ("ollama", 0)] {
        let model = Model::start(server);
        model.always(Answer::text("{}"));
        let llm = client(&model, json!({ "provider": "openai" }));
        for _ in 0..2 {
            ask(&llm.clone(), &with_schema()).await.unwrap();
        }
        assert_eq!(model.refusals().len(), refusals, "{server}: {:?}", model.refusals());
    }
}

#[tokio::test]
async fn a_model_that_takes_tools_only_at_the_responses_api_is_found_out_once() {
    for name in ["gpt-6.2-next", "my-deployment"] {
        let model = Model::start("openai-responses");
        let llm = client(&model, json!({ "provider": "openai" }));
        let request = after_calls(&model, &llm.with_model(name)).await;
        let before = model.refusals().len();
        model.queue([Answer::CutOff("Ni".into())]);
        assert_eq!(ask(&llm.with_model(name), &request).await.unwrap().stop, Stop::Length);
        assert!(before > 0 && model.refusals().len() == before, "{:?}", model.refusals());
    }
}

#[tokio::test]
async fn a_server_without_the_responses_api_gets_chat_completions() {
    let model = Model::start("mistral");
    model.always(Answer::text("Nine."));
    let llm = client(&model, json!({ "model": "gpt-6-astra" }));
    // This server knows neither the API nor the fields that the model's name suggests.
    assert_eq!(ask(&llm, &with_tools()).await.unwrap().text, "Nine.");
    assert_eq!(model.refusals()[0], "Unknown request URL");
}

#[tokio::test]
async fn thinking_that_no_longer_fits_its_history_is_dropped() {
    let model = Model::start("anthropic");
    let llm = client(&model, json!({}));
    let mut request = after_calls(&model, &llm).await;
    request.tools.push(ToolSpec { name: "late".into(), ..request.tools[0].clone() });
    model.queue([Answer::text("Nine.")]);
    assert_eq!(ask(&llm, &request).await.unwrap().text, "Nine.");
    assert!(model.refusals().len() == 1 && !model.requests()[1].mentions("Let me think"));
}

#[tokio::test]
async fn a_tool_that_the_provider_refuses_is_left_out_from_then_on() {
    for provider in ["anthropic", "openai", "openrouter"] {
        let (model, mut request) = (Model::start(provider), with_tools());
        let parameters = json!({ "type": "object", "properties": { "a": { "type": "str" } } });
        request.tools.insert(0, ToolSpec { name: "odd".into(), description: String::new(), parameters });
        model.always(Answer::text("Nine."));
        let llm = client(&model, json!({}));
        for _ in 0..2 {
            ask(&llm, &request).await.unwrap();
        }
        assert_eq!((model.requests()[1].tools(), model.refusals().len()), (vec!["clock"], 1), "{provider}");
    }
}

#[tokio::test]
async fn no_default_model_is_retired_and_one_that_is_says_so() {
    for name in ["openai", "siliconflow", "doubao"] {
        let model = Model::start(name);
        model.always(Answer::text("Nine."));
        let default = Provider::named(name).unwrap().default_model;
        ask(&client(&model, json!({ "model": default })), &question()).await.unwrap();
        let failure = ask(&client(&model, json!({ "model": "gpt-5-mini" })), &question()).await.unwrap_err();
        assert!(failure.text.contains("may have been retired"), "{failure}");
    }
}

#[tokio::test]
async fn another_model_and_extra_fields_are_sent() {
    let model = Model::start("deepseek");
    model.always(Answer::CutOff("Ni".into()));
    let llm = client(&model, json!({ "extra_body": { "thinking": { "type": "disabled" } } })).with_model("pro");
    let completion = ask(&llm, &Request { max_tokens: Some(2), ..question() }).await.unwrap();
    assert_eq!(completion.stop, Stop::Length);
    let body = &model.requests()[0].body;
    assert_eq!(json!([body["model"], body["max_tokens"], body["thinking"]["type"]]), json!(["pro", 2, "disabled"]));
}

#[tokio::test]
async fn errors_tell_the_caller_what_to_do() {
    use FailureKind::{Blocked, Permanent, Transient};
    let model = Model::start("openrouter");
    let llm = client(&model, json!({}));
    let upstream = json!({ "raw": json!({ "error": { "message": format!("bad {KEY}") } }).to_string() });
    for (answer, kind, words) in [
        (Answer::error(429, "rate_limit_exceeded", "slow down"), Transient, "slow down"),
        (Answer::Raw(503, "<html>busy</html>".into()), Transient, "503"),
        (Answer::Raw(200, r#"{"error":{"code":502,"message":"upstream died"}}"#.into()), Transient, "upstream died"),
        (Answer::Raw(200, "<html>a login page</html>".into()), Transient, "base_url"),
        (Answer::error(400, "json_validate_failed", "try again"), Transient, "try again"),
        (Answer::error(429, "insufficient_quota", ""), Blocked, "out of credit"),
        (
            Answer::error(429, "exceeded_current_quota_error", "account org-71 <ak-72> is off"),
            Blocked,
            "account … … is",
        ),
        (Answer::Raw(200, r#"{"error":{"code":402,"message":"pay"}}"#.into()), Blocked, "out of credit"),
        (Answer::error(401, "invalid_api_key", &format!("bad key {KEY}")), Blocked, "bad key [redacted]"),
        (Answer::Raw(404, r#"{"error":"model 'x' not found"}"#.into()), Blocked, "check the model"),
        (Answer::error(400, "data_inspection_failed", ""), Permanent, "filter"),
        (Answer::Raw(400, r#"{"code":"SensitiveContentDetected","message":"no"}"#.into()), Permanent, "filter"),
        (Answer::error(403, "", "Your input was flagged by moderation"), Permanent, "filter"),
        (Answer::error(400, "context_length_exceeded", "too long"), Permanent, "too long"),
        (
            Answer::Raw(
                400,
                json!({ "error": { "message": "Provider returned error", "metadata": upstream } }).to_string(),
            ),
            Permanent,
            "Provider returned error: bad [redacted]",
        ),
        (Answer::text("x".repeat(MAX_RESPONSE_BYTES)), Permanent, "413"),
    ] {
        let wait = matches!(answer, Answer::Raw(429, _)).then_some(Duration::from_secs(1));
        model.queue([answer]);
        let receipts = Receipts::default();
        let failure = llm.complete(&question(), &receipts).await.unwrap_err();
        assert!(failure.kind == kind && failure.text.contains(words), "{words}: {failure:?}");
        assert_eq!(failure.retry_after, wait);
        assert_eq!(receipts.take().iter().map(|receipt| receipt.outcome).collect::<Vec<_>>(), [CallOutcome::Refused]);
    }
}

#[tokio::test]
async fn a_silent_server_meets_the_deadline() {
    let model = Model::start("deepseek");
    model.always(Answer::text("late").held());
    let failure = ask(&client(&model, json!({ "timeout": "50ms" })), &question()).await.unwrap_err();
    assert!(failure.kind == FailureKind::Transient && failure.text.contains("`timeout`"), "{failure:?}");
}

#[tokio::test]
async fn an_untidy_reply_is_made_whole() {
    let model = Model::start("ollama");
    let call = json!({ "function": { "name": "clock", "arguments": { "zone": "UTC" } } });
    let message = json!({ "content": "<think>still thinking", "tool_calls": [call, call] });
    model.queue([Answer::Raw(200, json!({ "choices": [{ "message": message, "finish_reason": "eos" }] }).to_string())]);
    let completion = ask(&client(&model, json!({})), &with_tools()).await.unwrap();
    let calls: Vec<_> = completion.tool_calls.iter().map(|call| format!("{} {}", call.id, call.arguments)).collect();
    assert_eq!(calls, [r#"call_0 {"zone":"UTC"}"#, r#"call_1 {"zone":"UTC"}"#]);
    assert_eq!((completion.text.as_str(), completion.stop), ("", Stop::ToolCalls));
    assert!(completion.usage.input > 0 && completion.usage.output > 0);
}
