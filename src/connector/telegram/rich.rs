//! The words of a formatted message, which has blocks in place of a text. Pure.

use serde_json::Value;

/// The fields that hold words, in the order in which a reader sees them.
const WORDS: [&str; 10] =
    ["summary", "title", "text", "alternative_text", "expression", "blocks", "items", "cells", "caption", "credit"];
/// Of JSON, where a list within a list takes four levels.
const MAX_DEPTH: usize = 100;

/// A line for each block, item and cell, also from kinds that are newer than this code.
pub fn words(rich: &Value) -> String {
    let mut text = String::new();
    gather(rich, false, MAX_DEPTH, &mut text);
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// The pieces of one `text` are `inline`: they run together, since formatting may change within a word.
fn gather(value: &Value, inline: bool, depth: usize, text: &mut String) {
    let Some(depth) = depth.checked_sub(1) else { return };
    match value {
        Value::String(words) => text.push_str(words),
        Value::Array(list) => list.iter().for_each(|item| gather(item, inline, depth, text)),
        Value::Object(fields) => {
            let known = WORDS.iter().filter_map(|name| Some((*name, fields.get(*name)?)));
            // Under any other name, a string without a space is an id, a type or an address.
            let is_more = |(name, value): &(&str, &Value)| {
                !WORDS.contains(name) && value.as_str().is_none_or(|words| words.contains(' '))
            };
            let others = fields.iter().map(|(name, value)| (name.as_str(), value)).filter(is_more);
            for (name, value) in known.chain(others.filter(|_| !inline)) {
                gather(value, inline || ["text", "summary", "title", "credit"].contains(&name), depth, text);
                text.extend((!inline).then_some('\n'));
            }
        }
        _ => {}
    }
    text.extend((!inline).then_some('\n'));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_block_gives_its_words_in_order() {
        let paragraph = |text| json!({ "type": "paragraph", "text": text });
        let link = json!({ "type": "url", "text": "ken", "url": "https://example.com" });
        let rich = json!({ "blocks": [
            { "type": "heading", "size": 1, "text": "Order 48213" },
            paragraph(json!(["It is ", { "type": "bold", "text": ["bro", link] }, "."])),
            { "type": "blockquote", "credit": "You", "blocks": [paragraph(json!("Sturdy"))] },
            { "type": "list", "items": [{ "label": "1.", "blocks": [paragraph(json!("Refund"))] }] },
            { "type": "table", "cells": [[{ "text": "Lamp", "align": "left" }, { "text": "39" }]] },
            { "type": "hologram", "file_id": "AgAD", "layers": [{ "text": "New" }], "note": "Newer still" },
        ] });
        assert_eq!(words(&rich), "Order 48213\nIt is broken.\nSturdy\nYou\nRefund\nLamp\n39\nNew\nNewer still");
    }

    #[test]
    fn what_lies_too_deep_is_left_out_and_the_rest_is_kept() {
        let deep = (0..MAX_DEPTH).fold(json!("Deep"), |inner, _| json!({ "text": inner }));
        assert_eq!(words(&json!({ "blocks": [deep, { "text": "Near" }] })), "Near");
    }
}
