//! Rewriting a tool's JSON Schema into the plain form that every provider takes. Pure.
//!
//! The result may allow more than the original. It only guides the model, and the tool itself checks its arguments.

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

const CHOICES: [&str; 2] = ["oneOf", "anyOf"];
/// Bounds the work on references that lead back to themselves.
const MAX_PARTS: usize = 128;

pub fn portable(mut schema: Object) -> Value {
    let (whole, mut budget) = (Value::Object(schema.clone()), MAX_PARTS);
    flatten(&mut schema, &whole, &mut budget);
    // Providers refuse each of these at the root.
    schema.retain(|key, _| !["$schema", "enum", "const", "not", "if", "then", "else"].contains(&key.as_str()));
    schema.insert("type".into(), json!("object"));
    if !schema.get("properties").is_some_and(Value::is_object) {
        schema.insert("properties".into(), json!({}));
    }
    simplify(&mut schema);
    schema.into()
}

/// Turns a reference, or a combination of objects, into one object. An argument is required if every choice needs it.
fn flatten(schema: &mut Object, whole: &Value, budget: &mut usize) {
    let referred = schema.remove("$ref").and_then(|to| whole.pointer(to.as_str()?.strip_prefix('#')?).cloned());
    let all: Vec<_> = take_list(schema, "allOf").into_iter().chain(referred).collect();
    let groups = [(all, true), (take_list(schema, "oneOf"), false), (take_list(schema, "anyOf"), false)];
    let mut required = take_list(schema, "required");
    for (parts, all_hold) in groups {
        let mut needs = Vec::new();
        for part in parts {
            let (Value::Object(mut part), Some(left)) = (part, budget.checked_sub(1)) else { continue };
            *budget = left;
            flatten(&mut part, whole, budget);
            needs.push(take_list(&mut part, "required"));
            if let Some(Value::Object(properties)) = part.remove("properties") {
                add_properties(schema, properties);
            }
        }
        for name in needs.iter().flatten() {
            if !required.contains(name) && (all_hold || needs.iter().all(|names| names.contains(name))) {
                required.push(name.clone());
            }
        }
    }
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
}

/// A property that the parts describe differently may be any of those.
fn add_properties(schema: &mut Object, more: Object) {
    let Value::Object(properties) = schema.entry("properties").or_insert(json!({})) else { return };
    for (name, property) in more {
        let known = properties.entry(name).or_insert(property.clone());
        if let Some(Value::Array(choices)) = known.get_mut("anyOf") {
            if !choices.contains(&property) && property.get("anyOf").is_none() {
                choices.push(property);
            }
        } else if *known != property {
            *known = json!({ "anyOf": [known, property] });
        }
    }
}

fn simplify(schema: &mut Object) {
    for (key, value) in schema.iter_mut() {
        let inner: Vec<&mut Value> = match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().collect(),
            ("oneOf" | "anyOf" | "allOf", Value::Array(list)) => list.iter_mut().collect(),
            ("items" | "additionalProperties", one) => vec![one],
            _ => continue,
        };
        inner.into_iter().filter_map(Value::as_object_mut).for_each(simplify);
    }
    for key in CHOICES {
        as_enum(schema, key);
    }
    // Kimi refuses a type beside a choice.
    if let Some(Value::Array(mut choices)) = schema.remove("anyOf") {
        if let Some(kind) = schema.remove("type") {
            for choice in choices.iter_mut().filter_map(Value::as_object_mut) {
                choice.entry("type").or_insert(kind.clone());
            }
        }
        schema.insert("anyOf".into(), choices.into());
    }
    // OpenAI refuses a list that does not say what it holds.
    if schema.get("type").is_some_and(|kind| kind == "array") {
        schema.entry("items").or_insert(json!({}));
    }
}

/// Writes a choice between fixed words as an enum, because Ollama drops `oneOf`. What each word means moves into the
/// description. Null is left out, since an optional argument can simply be absent.
fn as_enum(schema: &mut Object, key: &str) -> Option<()> {
    let (mut words, mut meanings) = (Vec::new(), Vec::from_iter(description(schema).map(str::to_owned)));
    for choice in schema.get(key)?.as_array()? {
        let choice = choice.as_object()?;
        let own = match (choice.get("const"), choice.get("enum")) {
            (Some(word), _) => std::slice::from_ref(word),
            (None, Some(list)) => list.as_array()?.as_slice(),
            (None, None) if choice.get("type")? == "null" => continue,
            (None, None) => return None,
        };
        for word in own.iter().filter(|word| !word.is_null()) {
            words.push(word.as_str()?.to_owned());
        }
        meanings.extend(description(choice).map(|meaning| match own {
            [word] => format!("{word}: {meaning}"),
            _ => meaning.to_owned(),
        }));
    }
    if words.is_empty() {
        return None;
    }
    schema.remove(key);
    schema.extend([("type".into(), json!("string")), ("enum".into(), words.into())]);
    if !meanings.is_empty() {
        schema.insert("description".into(), meanings.join(" ").into());
    }
    Some(())
}

fn description(schema: &Object) -> Option<&str> {
    schema.get("description")?.as_str()
}

fn take_list(schema: &mut Object, key: &str) -> Vec<Value> {
    match schema.remove(key) {
        Some(Value::Array(list)) => list,
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(schema: Value) -> Value {
        portable(schema.as_object().unwrap().clone())
    }

    #[test]
    fn a_choice_at_the_root_becomes_one_object_that_requires_what_every_choice_does() {
        let (text, kind) = (json!({ "type": "string" }), |name| json!({ "const": name }));
        let by_id = json!({ "properties": { "by": kind("id"), "id": text }, "required": ["by", "id"] });
        let by_url = json!({ "properties": { "by": kind("url"), "url": text }, "required": ["by", "url"] });
        let schema = rewritten(json!({ "oneOf": [by_id, { "$ref": "#/$defs/url" }], "$defs": { "url": by_url } }));
        let properties = json!({ "by": { "type": "string", "enum": ["id", "url"] }, "id": text, "url": text });
        assert_eq!([&schema["properties"], &schema["required"]], [&properties, &json!(["by"])]);
        assert!(schema["type"] == "object" && schema.get("oneOf").is_none());
    }

    #[test]
    fn a_root_that_refers_to_itself_or_is_nonsense_still_gives_an_object() {
        let endless = json!({ "allOf": [{ "$ref": "#" }, { "$ref": "#" }] });
        for schema in [endless, json!({ "type": "array", "properties": 7, "anyOf": "x", "required": true })] {
            assert_eq!(rewritten(schema), json!({ "type": "object", "properties": {} }));
        }
    }

    #[test]
    fn inner_choices_and_lists_take_the_form_that_every_provider_reads() {
        let state = json!({ "oneOf": [{ "enum": ["open"] }, { "const": "acked", "description": "Taken." }] });
        let schema = rewritten(json!({ "properties": {
            "state": { "anyOf": [state, { "type": "null" }] },
            "name": { "type": "string", "anyOf": [{ "minLength": 1 }] },
            "tags": { "type": "array" },
        } }));
        let expected = json!({
            "state": { "type": "string", "enum": ["open", "acked"], "description": "\"acked\": Taken." },
            "name": { "anyOf": [{ "type": "string", "minLength": 1 }] },
            "tags": { "type": "array", "items": {} },
        });
        assert_eq!(schema["properties"], expected);
    }
}
