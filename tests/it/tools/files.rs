//! `read_file` and `write_file`.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use crate::support::postroom::Postroom;
use crate::support::process::run;
use crate::support::{files_in, read_text};

fn installed() -> Postroom {
    let mut postroom = Postroom::unconfigured();
    postroom.set("workspace", json!({ "path": "work" }));
    postroom
}

#[test]
fn a_file_is_written_added_to_listed_and_read_in_pages() {
    let postroom = installed();
    let long = format!("a{}", "订".repeat(9000));
    postroom.tool("write_file", json!({ "path": "notes/2027/a.md", "content": "to be replaced".repeat(3000) }));
    postroom.tool("write_file", json!({ "path": "notes/2027/a.md", "content": long }));
    postroom
        .tool("write_file", json!({ "path": postroom.path("work/notes/2027/a.md"), "content": "!", "append": true }));
    assert_eq!(postroom.tool("read_file", json!({ "path": "." })), "notes/");

    let first = postroom.tool("read_file", json!({ "path": "notes/../notes/2027/a.md" }));
    let (start, note) = first.split_once('\n').unwrap();
    assert_eq!(note, format!("[The file has 27002 bytes. Read on with `offset` {}.]", start.len()));
    let rest = postroom.tool("read_file", json!({ "path": "notes/2027/a.md", "offset": start.len() }));
    assert_eq!(format!("{start}{rest}"), format!("{long}!"));

    postroom.write("work/picture.png", [0x89, 0, 0]);
    postroom.tool_fails("read_file", json!({ "path": "picture.png" }), "not UTF-8 text");
    postroom.tool_fails("read_file", json!({ "path": "none.md" }), "no such file");
    run(Command::new("mkfifo").arg(postroom.path("work/pipe")));
    postroom.tool_fails("read_file", json!({ "path": "pipe" }), "not a plain file");
}

#[test]
fn no_path_or_link_leaves_the_workspace() {
    let postroom = installed();
    let outside = postroom.write("outside/private.txt", "untouched");
    postroom.write("work/inside.txt", "inside");
    for (target, link) in [("../outside", "folder"), ("../outside/new.txt", "dangling"), ("inside.txt", "alias")] {
        symlink(target, postroom.path("work").join(link)).unwrap();
    }
    symlink(&outside, postroom.path("work/absolute")).unwrap();
    fs::hard_link(&outside, postroom.path("work/hard")).unwrap();

    let paths = ["../outside/private.txt", "folder/private.txt", "folder/new/new.txt", "dangling", "absolute", "hard"];
    for path in paths.into_iter().chain(outside.to_str()) {
        let words = if path == "hard" { "hard link" } else { "leads out of the workspace" };
        postroom.tool_fails("read_file", json!({ "path": path }), words);
        postroom.tool_fails("write_file", json!({ "path": path, "content": "changed" }), words);
    }
    assert_eq!(read_text(&outside), "untouched");
    assert_eq!(files_in(&postroom.path("outside")), [outside]);
    assert!(!postroom.path("outside/new").exists());
    assert_eq!(postroom.tool("read_file", json!({ "path": "alias" })), "inside");
}

#[test]
fn a_workspace_that_holds_something_private_is_refused() {
    let mut postroom = installed();
    postroom.write("work/key", "the-operators-token");
    postroom.set("http", json!({ "token": { "file": "work/key" } }));
    postroom.tool_fails("read_file", json!({ "path": "key" }), "which no tool may reach");
    postroom.set("http", json!({})).set("workspace", json!({ "path": "." }));
    postroom.tool_fails("read_file", json!({ "path": "postroom.toml" }), "which no tool may reach");
}
