//! `execute_command` and `code_interpreter`.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};
use serde_json::{Value, json};

use super::wait_until_ended;
use crate::support::llm::{Answer, Model};
use crate::support::postroom::Postroom;
use crate::support::{read_text, wait_until};

fn allowed() -> Postroom {
    let mut postroom = Postroom::unconfigured();
    postroom.set("agent", json!({ "permissions": { "execute_command": "allow", "code_interpreter": "allow" } }));
    postroom
}

fn shell(command: &str) -> Value {
    json!({ "command": command })
}

#[test]
fn they_are_off_until_they_are_named() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("agent", json!({ "permissions": { "*": "trust" } }));
    postroom.tool_fails("execute_command", shell("true"), "is denied");
    postroom.tool_fails("code_interpreter", json!({ "code": "pass" }), "is denied");
}

#[test]
fn a_command_works_in_the_workspace_and_its_failure_is_told_in_full() {
    let postroom = allowed();
    postroom.tool("execute_command", shell("seq 4 > $TMPDIR/n && sort -r $TMPDIR/n > numbers 2> /dev/null"));
    let code = "import asyncio, pathlib\nasyncio.run(asyncio.sleep(0))\n\
        print(sum(map(int, pathlib.Path('numbers').read_text().split())), '个')";
    assert_eq!(postroom.tool("code_interpreter", json!({ "code": code })), "10 个\n");
    let said = "exit status: 3\nout\n\n[standard error]\nerr";
    postroom.tool_fails("execute_command", shell("echo out; echo err >&2; exit 3"), said);
    let flood = postroom.tool("execute_command", shell("yes | head -c 1000000"));
    assert!(flood.len() < 12_100 && flood.ends_with("[988000 more bytes are left out.]"));
}

#[test]
fn a_command_cannot_read_the_data_folder_or_a_secret() {
    let mut postroom = allowed();
    postroom.write(".env", "IMAP_PASSWORD=from-the-dotenv\n");
    postroom.env("SOME_KEY", "from-the-environment").start().stop();
    // The workspace is in the data folder.
    for path in ["../token", "../../postroom.toml", "../../.env"] {
        assert!(postroom.path("data").join(path.strip_prefix("../").unwrap()).is_file());
        for command in ["cat", "truncate -s 0", "rm -f"] {
            postroom.tool_fails("execute_command", shell(&format!("{command} {path}")), "Permission denied");
        }
    }
    for command in ["ls ..", "ln -s ../token soft; cat soft", "cat /proc/$PPID/environ"] {
        postroom.tool_fails("execute_command", shell(command), "Permission denied");
    }
    postroom.tool_fails("execute_command", shell("ln ../token hard"), "ln: failed");
    // Not even root keeps a privilege, such as giving a file away.
    postroom.tool_fails("execute_command", shell("touch mine; chown 1 mine"), "not permitted");
    let variables = postroom.tool("execute_command", shell("env"));
    assert!(variables.contains("PATH=") && !variables.contains("SOME_KEY") && !variables.contains("IMAP_PASSWORD"));
}

#[test]
fn the_operator_can_open_a_folder_for_reading_unless_it_holds_something_private() {
    let mut postroom = allowed();
    let log = postroom.write("backups/last.log", "ok").display().to_string();
    postroom.set("workspace", json!({ "readable": ["backups"] }));
    assert_eq!(postroom.tool("execute_command", shell(&format!("cat {log}"))), "ok");
    postroom.tool_fails("execute_command", shell(&format!("echo bad > {log}")), "Permission denied");
    postroom.set("workspace", json!({ "readable": ["."] }));
    postroom.tool_fails("execute_command", shell("true"), "which no tool may reach");
}

#[test]
fn there_is_no_network_unless_it_is_given_and_never_a_local_socket() {
    let mut postroom = allowed();
    let (tcp, path) = (TcpListener::bind("127.0.0.1:0").unwrap(), postroom.path("socket"));
    let _local = UnixListener::bind(&path).unwrap();
    let connect = |family: &str, to: String| json!({ "code": format!("import socket\nsocket.socket(socket.{family}).connect({to})") });
    let over_tcp = connect("AF_INET", format!("('127.0.0.1', {})", tcp.local_addr().unwrap().port()));
    postroom.tool_fails("code_interpreter", over_tcp.clone(), "PermissionError");
    postroom.set("workspace", json!({ "network": true })).tool("code_interpreter", over_tcp);
    postroom.tool_fails("code_interpreter", connect("AF_UNIX", format!("{path:?}")), "PermissionError");
}

#[test]
fn a_command_ends_with_its_children_at_its_deadline_or_its_own_end() {
    let postroom = allowed();
    wait_until_ended(&postroom.tool("execute_command", shell("sleep 600 & echo $!")));
    postroom.tool_fails("execute_command", shell("setsid true"), "not permitted");

    let hung = json!({ "command": "sleep 600 & echo $$ $! > pids; echo begun; wait", "timeout_seconds": 3 });
    let failure =
        postroom.tool_fails("execute_command", hung, "deadline of 3s, and may have done part of its work\nbegun");
    assert_eq!(failure["unknown"], true);
    wait_until_ended(&read_text(&postroom.path("data/workspace/pids")));
}

#[test]
fn a_command_is_held_to_its_memory_and_its_processes() {
    let mut postroom = allowed();
    postroom.set("workspace", json!({ "max_memory": "64MB", "max_processes": 8 }));
    let python = |code: &str| json!({ "code": code });
    postroom.tool("code_interpreter", python("b'a' * 20_000_000"));
    postroom.tool_fails("code_interpreter", python("b'a' * 80_000_000"), "MemoryError");
    let shared_out = "import os, time\nos.fork(), os.fork()\nkept = os.urandom(20_000_000)\ntime.sleep(600)";
    postroom.tool_fails("code_interpreter", python(shared_out), "`max_memory`");
    postroom.tool("execute_command", shell("for n in $(seq 6); do sleep 0.3 & done; wait"));
    postroom.tool_fails("execute_command", shell("for n in $(seq 9); do sleep 600 & done; wait"), "`max_processes`");
}

#[test]
fn a_command_does_not_outlive_a_killed_daemon() {
    let (mut postroom, model) = (allowed(), Model::start("kimi"));
    model.queue([Answer::call("execute_command", shell("sleep 600 & echo $$ $! > new; mv new pids; wait"))]);
    let daemon = postroom.set("llm", model.table()).start();
    let api = crate::support::api::Api::operator(&postroom, &daemon);
    assert!(api.post("/agent/runs", json!({ "text": "Wait." })).status < 300);
    let pids = postroom.path("data/workspace/pids");
    wait_until("the command runs", || pids.exists());
    daemon.kill();
    wait_until_ended(&read_text(&pids));
}

#[test]
fn without_landlock_no_command_runs() {
    // This thread, and so what it starts, gets the answer of a kernel that lacks it.
    let without = move || {
        let calls = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
        let (lacking, arch) = (SeccompAction::Errno(libc::ENOSYS as u32), TargetArch::try_from(std::env::consts::ARCH));
        let filter = SeccompFilter::new(calls, SeccompAction::Allow, lacking, arch.unwrap()).unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        let postroom = allowed();
        postroom.tool_fails("execute_command", shell("touch ran"), "with Landlock enabled");
        assert!(!postroom.path("data/workspace/ran").exists());
    };
    std::thread::spawn(without).join().unwrap();
}
