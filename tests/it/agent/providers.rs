//! A run outlasts a change of the model's provider.

use serde_json::json;

use super::{Scene, assert_has, post, text};
use crate::support::llm::{Answer, Model};

#[test]
fn a_run_goes_on_with_another_provider_which_gets_the_calls_but_not_the_reasoning() {
    for (first, second) in [("kimi", "anthropic"), ("anthropic", "openai")] {
        let mut scene = Scene::on(first).with(json!({ "permissions": { "send_*": "approve" } }));
        scene.model.queue([post("Once")]);
        let waiting = scene.ask("Tell them", 1);

        scene.model = Model::start(second);
        scene.model.queue([Answer::text("Done.")]);
        scene.postroom.set("llm", scene.model.table());
        scene.decide("approve", &waiting);
        scene.postroom.once();

        assert_eq!((text(&scene.runs()[0]["final_answer"]), scene.posts().len()), ("Done.", 1), "{second}");
        assert_has(&scene.results()[0], r#""state":"done""#);
        assert!(!scene.last_request().mentions("Let me think"));
    }
}
