//! The files in `deploy/`, checked by the programs that read them.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::api::Api;
use crate::support::certificate::{Certificate, Issuer};
use crate::support::github::hook_source;
use crate::support::postroom::Postroom;
use crate::support::process::{Home, Port, Server, run};
use crate::support::read_text;

fn deployed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(name)
}

#[test]
fn systemd_accepts_the_unit_and_finds_it_hardened() {
    let text = read_text(&deployed("postroom.service")).replace("/usr/bin/postroom", env!("CARGO_BIN_EXE_postroom"));
    let folder = Postroom::unconfigured();
    let unit = folder.write("postroom.service", text);
    let output = Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(&unit).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !said.contains("postroom.service"), "{said}");
    run(Command::new("systemd-analyze").args(["security", "--offline=true", "--threshold=20"]).arg(&unit));
}

#[test]
fn promtool_accepts_the_metrics_and_the_alerts_name_only_those() {
    let postroom = Postroom::watching(hook_source());
    let daemon = postroom.start();
    let metrics = Api::operator(&postroom, &daemon).get("/metrics").text;
    let file = std::fs::File::open(postroom.write("metrics", &metrics)).unwrap();
    run(Command::new("promtool").args(["check", "metrics"]).stdin(file));
    run(Command::new("promtool").args(["check", "rules"]).arg(deployed("prometheus-alerts.yaml")));
    let alerts = read_text(&deployed("prometheus-alerts.yaml"));
    let names: Vec<_> = alerts.split(['(', ')', '{', ' ']).filter(|word| word.starts_with("postroom_")).collect();
    assert!(!names.is_empty() && names.iter().all(|name| metrics.contains(&format!("# TYPE {name} "))), "{names:?}");
}

#[test]
fn nginx_passes_on_the_hooks_and_nothing_else() {
    let (postroom, home, port) = (Postroom::watching(hook_source()), Home::new("nginx"), Port::reserve());
    let (daemon, certificate) = (postroom.start(), Certificate::issue(&home, Issuer::PrivateCa));
    let site = read_text(&deployed("nginx.conf"))
        .replace("127.0.0.1:8000", &daemon.address)
        .replace("listen 443", &format!("listen 127.0.0.1:{}", port.number))
        .replace("/etc/ssl/hooks.example.com.pem", certificate.pem.to_str().unwrap())
        .replace("/etc/ssl/private/hooks.example.com.key", certificate.key.to_str().unwrap());
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    home.write("nginx.conf", format!("daemon off; pid pid; events {{}} http {{ access_log off; {folders}\n{site} }}"));
    let command = ["/usr/sbin/nginx", "-e", "stderr", "-p", home.path().to_str().unwrap(), "-c", "nginx.conf"];
    let _nginx = Server::start(&home, &command, &port, "log");
    let status = |(method, path)| {
        let flags = ["-sk", "--noproxy", "*", "--path-as-is", "-o", "/dev/null", "-w", "%{http_code}", "-X", method];
        run(Command::new("curl").args(flags).arg(format!("https://127.0.0.1:{}{path}", port.number)))
    };
    let requests = [("POST", "/hooks/github"), ("GET", "/health"), ("GET", "/"), ("POST", "/hooks/../event")];
    assert_eq!(requests.map(status), ["401", "404", "404", "404"]);
}
