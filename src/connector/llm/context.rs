//! Noticing that a request did not fit the model's context.
//!
//! A hosted provider refuses such a request. Ollama drops messages from the front in silence, the task among them, and
//! its compatible API has no field to change that.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use super::response::text_at;
use super::{Llm, Request, Turn};
use crate::connector::net::http::Http;
use crate::domain::failure::Failure;
use crate::domain::llm::Size;
use crate::evidence::receipt::Receipts;

/// Tokenizers give about four bytes a token, and hardly ever this many.
const MOST_BYTES_A_TOKEN: u64 = 6;
const USUAL_BYTES_A_TOKEN: u64 = 4;
const SMALLEST_CONTEXT: u64 = 2048;
const HTTP: Http = Http { service: "llm", timeout: Duration::from_secs(5), max_response_bytes: 1 << 20 };

impl Request {
    /// The bytes of the prompt and the turns. Tools are left out, since a server may not show them to the model.
    pub fn text_bytes(&self) -> u64 {
        let turn = |turn: &Turn| match turn {
            Turn::User { text } | Turn::ToolResult { text, .. } => dense_bytes(text),
            Turn::Assistant { text, tool_calls, .. } => {
                dense_bytes(text) + tool_calls.iter().map(|call| dense_bytes(&call.arguments)).sum::<u64>()
            }
        };
        dense_bytes(&self.system) + self.turns.iter().map(turn).sum::<u64>()
    }
}

/// Counts a run of one sign, such as an indentation or a ruler, as one byte, because it makes few tokens.
fn dense_bytes(text: &str) -> u64 {
    let runs = text.as_bytes().chunk_by(|a, b| a == b && !a.is_ascii_alphanumeric());
    runs.count() as u64
}

impl Llm {
    /// Fails if the server, which counted `tokens`, cannot have shown the model all of `request`. `earlier` is the
    /// last request of the same exchange, if this one only adds to it.
    pub async fn check_context(
        &self,
        request: &Request,
        tokens: u64,
        earlier: Option<Size>,
        receipts: &Receipts,
    ) -> Result<(), Failure> {
        let config = &self.config;
        // Ollama always keeps the system prompt, so a lower count than that is no count of the request at all.
        let least_count = match config.provider.name {
            "ollama" => dense_bytes(&request.system) / MOST_BYTES_A_TOKEN,
            "openai" if config.custom_url => SMALLEST_CONTEXT,
            _ => return Ok(()),
        };
        let size = Size { bytes: request.text_bytes(), tokens };
        let was_cut = match self.context_length(receipts).await {
            Some(context) => overflows(size, earlier, context),
            None => tokens.max(earlier.unwrap_or_default().tokens) >= least_count && looks_cut(size, earlier),
        };
        if !was_cut {
            return Ok(());
        }
        Err(Failure::permanent(format!(
            "the request does not fit the model's context, and the server showed the model only {tokens} tokens of \
             it; start Ollama with OLLAMA_CONTEXT_LENGTH=65536, or give any other server a context of that size"
        )))
    }

    /// The context, in tokens, with which Ollama has loaded the model. Ask after an answer, while it is loaded.
    pub async fn context_length(&self, receipts: &Receipts) -> Option<u64> {
        let config = &self.config;
        let mut url = config.base_url.clone();
        let root = config.base_url.path().strip_suffix("/v1").filter(|_| config.provider.name == "ollama")?;
        url.set_path(&format!("{root}/api/ps"));
        let get = self.request(Method::GET, url, receipts).await.ok()?;
        let loaded: Value = serde_json::from_slice(&HTTP.send("GET /api/ps", get, receipts).await.ok()?.body).ok()?;
        let is_ours = |model: &&Value| {
            let name = text_at(model, "/name");
            name == config.model || name.strip_suffix(":latest") == Some(&config.model)
        };
        loaded.get("models")?.as_array()?.iter().find(is_ours)?.get("context_length")?.as_u64()
    }
}

fn overflows(size: Size, earlier: Option<Size>, context: u64) -> bool {
    let earlier = earlier.unwrap_or_default();
    let expected = earlier.tokens.saturating_add(size.bytes.saturating_sub(earlier.bytes) / USUAL_BYTES_A_TOKEN);
    // A count just below the limit is what remains once the short task has been dropped.
    expected.max(size.tokens) >= context - context / 32
}

/// Judges by the counts alone, for a server that does not tell its context.
fn looks_cut(size: Size, earlier: Option<Size>) -> bool {
    let least = |bytes: u64| bytes / MOST_BYTES_A_TOKEN;
    let fills_a_usual_context = size.tokens >= SMALLEST_CONTEXT && size.tokens.is_power_of_two();
    match earlier {
        // A server that always gives the same figure does not count.
        Some(earlier) if earlier.tokens == size.tokens => fills_a_usual_context,
        Some(earlier) if size.bytes > earlier.bytes => {
            size.tokens < earlier.tokens.saturating_add(least(size.bytes - earlier.bytes))
                || fills_a_usual_context && overflows(size, Some(earlier), size.tokens + size.tokens / 16)
        }
        _ => size.tokens < least(size.bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_falls_or_lags_far_behind_the_text_shows_a_cut() {
        let earlier = Some(Size { bytes: 1200, tokens: 3200 });
        let cut = |bytes, tokens| looks_cut(Size { bytes, tokens }, earlier);
        assert!(cut(9200, 3100) && cut(9200, 4000) && cut(6200, 4096));
        assert!(!cut(9200, 5200) && !cut(4784, 4096) && !cut(9200, 3200));
        assert!(looks_cut(Size { bytes: 60_000, tokens: 4096 }, None));
        assert!(!looks_cut(Size { bytes: 1200, tokens: 3200 }, None));
    }

    #[test]
    fn a_known_context_decides_whatever_the_server_counted() {
        let (earlier, size) = (Some(Size { bytes: 1200, tokens: 3200 }), Size { bytes: 5200, tokens: 3900 });
        assert!(overflows(size, earlier, 4096) && !overflows(size, earlier, 8192));
    }

    #[test]
    fn rulers_and_indentation_are_not_expected_to_cost_tokens() {
        assert_eq!(dense_bytes(&format!("all{}good{}", " ".repeat(99), "-".repeat(99))), 9);
    }
}
