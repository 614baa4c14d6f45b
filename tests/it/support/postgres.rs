//! A database of its own for a test, on the PostgreSQL that `tests/run` starts.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use url::Url;

use super::certificate::{Certificate, Issuer};
use super::process::{Home, Port, run};

/// Returns the URL of a new, empty database.
pub fn create_database() -> String {
    let server = std::env::var("POSTROOM_TEST_POSTGRES").expect("run this test through tests/run");
    let name = format!("it_{:x}", rand::random::<u64>());
    query(&server, &format!("CREATE DATABASE {name}"));
    let mut url = Url::parse(&server).unwrap();
    url.set_path(&name);
    url.into()
}

pub fn query(url: &str, sql: &str) -> String {
    run(Command::new("psql").args(["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, url]))
}

/// A server of its own, with its usual settings, for whoever restarts or measures it.
pub struct Postgres {
    home: Home,
    port: Port,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_in(Home::new("postgres"))
    }

    pub fn start_in(home: Home) -> Self {
        let server = Self { home, port: Port::reserve() };
        let settings = ["--auth=trust", "--username=postroom", "--encoding=UTF8", "--no-locale", "--no-sync"];
        run(server.tool("initdb").args(settings));
        let options = format!("-h 127.0.0.1 -p {} -k ''", server.port.number);
        run(server.tool("pg_ctl").args(["-l", "log", "-o", &options, "start"]));
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://postroom@127.0.0.1:{}/postgres", self.port.number)
    }

    /// From now on it offers TLS, with a certificate for 127.0.0.1 from an authority of its own.
    pub fn offer_tls(&self) -> Certificate {
        let certificate = Certificate::issue(&self.home, Issuer::PrivateCa);
        for (name, file) in [("ssl_cert_file", &certificate.pem), ("ssl_key_file", &certificate.key)] {
            query(&self.url(), &format!("ALTER SYSTEM SET {name} = '{}'", file.display()));
        }
        query(&self.url(), "ALTER SYSTEM SET ssl = on");
        self.restart();
        certificate
    }

    /// As after a crash: no session is told, and the server recovers from its log.
    pub fn restart(&self) {
        run(self.tool("pg_ctl").args(["-l", "log", "--mode=immediate", "restart"]));
    }

    fn tool(&self, name: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("tests/run installs PostgreSQL");
        let newest: PathBuf = versions.map(|version| version.unwrap().path()).max().unwrap();
        let mut command = self.home.command(newest.join("bin").join(name).to_str().unwrap());
        command.env("PGDATA", self.home.path().join("data"));
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.tool("pg_ctl").args(["--mode=immediate", "stop"]).output();
    }
}
