//! A post, and the rules by which Slack refuses it or pings somebody with it.

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Posted {
    pub body: Value,
    /// The event by which the post comes back to the app.
    pub event: Value,
}

impl Posted {
    /// All the text of the blocks or, with none, the message's own, as a reader sees it.
    pub fn text(&self) -> String {
        let mut texts: Vec<_> = text_objects(&self.body).iter().map(|object| text(object)).collect();
        if texts.is_empty() {
            texts.push(text(&self.body));
        }
        texts.join("\n").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    }

    /// The labels of the buttons and inputs.
    pub fn buttons(&self) -> Vec<&str> {
        self.controls().into_iter().map(|(label, _)| label).collect()
    }

    #[track_caller]
    pub(super) fn control(&self, label: &str) -> &Value {
        let found = self.controls().into_iter().find(|(found, _)| *found == label);
        found.unwrap_or_else(|| panic!("{label:?} is not among {:?}", self.buttons())).1
    }

    fn controls(&self) -> Vec<(&str, &Value)> {
        let controls = list(&self.body["blocks"]).iter().flat_map(|block| match block["type"].as_str() {
            Some("actions") => list(&block["elements"]).iter().map(|button| (text(&button["text"]), button)).collect(),
            Some("input") if block["dispatch_action"] == true => vec![(text(&block["label"]), &block["element"])],
            _ => Vec::new(),
        });
        controls.collect()
    }

    /// Whether it mentions nobody, and makes Slack fetch no link.
    pub fn is_quiet(&self) -> bool {
        let (body, objects) = (&self.body, text_objects(&self.body));
        let mentions = |object: &Value| ["<!", "<@"].iter().any(|start| text(object).contains(start));
        let parsed = |object: &Value| object["type"] == "mrkdwn" && object["verbatim"] != true;
        !(mentions(body) || objects.iter().any(|object| mentions(object) || parsed(object)))
            && (body["link_names"].is_null() && body["parse"] != "full")
            && (body["unfurl_links"] == false && body["unfurl_media"] == false)
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(object: &Value) -> &str {
    object["text"].as_str().unwrap_or_default()
}

fn text_objects(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(_) if value["type"] == "plain_text" || value["type"] == "mrkdwn" => vec![value],
        Value::Object(fields) => fields.values().flat_map(text_objects).collect(),
        other => list(other).iter().flat_map(text_objects).collect(),
    }
}

pub fn validate(body: &Value) -> Result<(), &'static str> {
    let fits = |value: &Value, limit| value.as_str().is_some_and(|text| (1..=limit).contains(&text.chars().count()));
    let plain = |object: &Value, limit| object["type"] == "plain_text" && fits(&object["text"], limit);
    let button = |b: &Value| plain(&b["text"], 75) && fits(&b["action_id"], 255) && fits(&b["value"], 2_000);
    let valid = |block: &Value| {
        let elements = list(&block["elements"]);
        match block["type"].as_str() {
            Some("header") => plain(&block["text"], 150),
            Some("section") => fits(&block["text"]["text"], 3_000),
            Some("context") => (1..=10).contains(&elements.len()) && elements.iter().all(|e| fits(&e["text"], 3_000)),
            Some("actions") => (1..=25).contains(&elements.len()) && elements.iter().all(button),
            Some("input") => plain(&block["label"], 2_000) && fits(&block["element"]["action_id"], 255),
            _ => false,
        }
    };
    match list(&body["blocks"]) {
        [] if !fits(&body["text"], 40_000) => Err("no_text"),
        blocks if blocks.len() > 50 || !blocks.iter().all(valid) => Err("invalid_blocks"),
        _ => Ok(()),
    }
}
