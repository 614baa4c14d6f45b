use schemars::JsonSchema;

use super::*;
use crate::domain::notification::Notification;
use crate::evidence::entry::Entry;
use crate::evidence::folder::{LEDGER, PROTOCOL};
use crate::evidence::ledger::Line;
use crate::evidence::manifest::FORMAT;
use crate::evidence::summary::Summary;

fn schema<T: JsonSchema>() -> Value {
    schemars::schema_for!(T).to_value()
}

fn schemas_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("protocol/schemas")
}

#[test]
fn the_committed_schemas_match_the_types() {
    for (name, schema) in [
        ("manifest.schema.json", schema::<Manifest>()),
        ("summary.schema.json", schema::<Summary>()),
        ("ledger-line.schema.json", schema::<Line<Entry>>()),
        ("notification.schema.json", schema::<Notification>()),
    ] {
        if std::env::var("UPDATE_PROTOCOL").is_ok_and(|value| value == "1") {
            fs::write(schemas_dir().join(name), format!("{schema:#}\n")).unwrap();
        }
        let stale = json(&schemas_dir(), name) != schema;
        assert!(!stale, "{name} is stale; run `UPDATE_PROTOCOL=1 cargo test --lib committed_schemas`");
    }
}

#[test]
fn written_bundles_fit_the_schemas() {
    let site = Site::new();
    let [manifest, summary, line] = [schema::<Manifest>(), schema::<Summary>(), schema::<Line<Entry>>()]
        .map(|schema| jsonschema::validator_for(&schema).unwrap());
    let mut export = site.writer(BundleKind::Export);
    export.push_digest(&records(&mut Head::default(), vec![started()])[0]).unwrap();
    for dir in [
        site.write(BundleKind::Run, a_morning()),
        site.write(BundleKind::Preflight, vec![checked(CheckOutcome::Blocked)]),
        export.finish(&site.keys).unwrap().publish().unwrap(),
    ] {
        manifest.validate(&json(&dir, MANIFEST)).unwrap();
        summary.validate(&json(&dir, SUMMARY)).unwrap();
        read(&dir, LEDGER).lines().for_each(|text| line.validate(&serde_json::from_str(text).unwrap()).unwrap());
        assert_eq!(json(&dir, PROTOCOL)["format"], FORMAT);
    }
    assert!(!line.is_valid(&serde_json::json!({"n": 1, "link": Sha::default()})));
}

/// The places in a schema where any text would fit: a bare string, a map's keys, or any value at all.
fn free_text(path: &str, node: &Value) -> Vec<String> {
    let mut found = Vec::new();
    let is_string = node["type"] == "string" || node["type"].as_array().is_some_and(|t| t.contains(&"string".into()));
    let bound = ["pattern", "enum", "const"].iter().any(|key| node.get(key).is_some()) || node["format"] == "date-time";
    let typed = ["type", "$ref", "oneOf", "anyOf", "required"].iter().any(|key| node.get(key).is_some());
    if (is_string && !bound) || !typed || node.get("additionalProperties").is_some_and(|more| more != false) {
        found.push(path.to_owned());
    }
    for (key, children) in node.as_object().into_iter().flatten() {
        match (key.as_str(), children) {
            ("$defs" | "properties", Value::Object(named)) => {
                found.extend(named.iter().flat_map(|(name, child)| free_text(&format!("{path}/{name}"), child)));
            }
            ("oneOf" | "anyOf" | "allOf" | "prefixItems", Value::Array(list)) => {
                found.extend(list.iter().flat_map(|child| free_text(path, child)));
            }
            ("items", child) => found.extend(free_text(path, child)),
            _ => {}
        }
    }
    found
}

#[test]
fn only_a_literal_can_hold_free_text_in_the_ledger() {
    assert_eq!(free_text("", &schema::<Line<Entry>>()), ["/Literal"]);
    assert!(free_text("", &schema::<Notification>()).contains(&"/subject".to_owned()));
}
