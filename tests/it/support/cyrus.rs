//! A private Cyrus 3, a second real IMAP server. Installing it would remove Dovecot, so `tests/run` unpacks it.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use super::OWNER;
use super::dovecot::PASSWORD;
use super::imap::Mailbox;
use super::postroom::Entry;
use super::process::{Home, Port, Server};

const UNPACKED: &str = "/usr/local/lib/postroom-tests/cyrus";

pub struct Cyrus {
    _server: Server,
    port: Port,
    _home: Home,
}

impl Cyrus {
    /// It has one user, the owner.
    pub fn start() -> Self {
        assert!(Path::new(UNPACKED).exists(), "{UNPACKED} is missing: tests/run unpacks it");
        let (home, port) = (Home::new("cyrus"), Port::reserve());
        ["state", "state/db", "state/socket", "state/proc", "state/lock", "mail"]
            .into_iter()
            .for_each(|name| home.create_dir(name));
        let (dir, programs) = (home.path().display(), format!("{UNPACKED}/usr/lib/cyrus/bin"));
        let user = super::process::run(home.command("id").arg("-un"));
        let settings = format!(
            "configdirectory: {dir}/state\ndefaultpartition: default\npartition-default: {dir}/mail\n\
             cyrus_user: {user}\nvirtdomains: userid\nallowplaintext: yes\nsasl_pwcheck_method: auxprop\n\
             sasl_sasldb_path: {dir}/users\nsasl_mech_list: PLAIN LOGIN\nautocreate_quota: 0\n\
             autocreate_inbox_folders: Archive|Drafts|Sent|Trash\nxlist-archive: Archive\nxlist-drafts: Drafts\n\
             xlist-sent: Sent\nxlist-trash: Trash\n"
        );
        let settings = home.write("imapd.conf", settings).display().to_string();
        let services = format!(
            "START {{\nrecover cmd=\"{programs}/ctl_cyrusdb -C {settings} -r\"\n}}\n\
             SERVICES {{\nimap cmd=\"{programs}/imapd -C {settings}\" listen=\"127.0.0.1:{}\" proto=\"tcp4\"\n}}\n",
            port.number
        );
        let services = home.write("cyrus.conf", services).display().to_string();

        let ((name, domain), libraries) = (OWNER.split_once('@').unwrap(), libraries());
        let mut adding = home.command(&format!("{UNPACKED}/usr/sbin/saslpasswd2"));
        adding.env("LD_LIBRARY_PATH", &libraries).args(["-p", "-c", "-f", &format!("{dir}/users"), "-u", domain, name]);
        let mut adding = adding.stdin(Stdio::piped()).spawn().unwrap();
        adding.stdin.take().unwrap().write_all(PASSWORD.as_bytes()).unwrap();
        assert!(adding.wait().unwrap().success());

        let (libraries, master) = (format!("LD_LIBRARY_PATH={libraries}"), format!("{programs}/master"));
        let pid = format!("{dir}/pid");
        // At its end Cyrus signals its whole process group, which must not hold the other tests' servers.
        let command =
            ["/usr/bin/setsid", "env", &libraries, &master, "-C", &settings, "-M", &services, "-p", &pid, "-D"];
        Self { _server: Server::start(&home, &command, &port, "log"), port, _home: home }
    }

    /// The owner's mailbox as a `[[source]]`, without TLS, that starts from the first message.
    pub fn source(&self) -> Entry {
        let source =
            Entry::new("imap").with("name", "support").with("host", "127.0.0.1").with("port", self.port.number);
        source.with("tls", "none").with("username", OWNER).with("password", PASSWORD).with("start", "all")
    }

    /// The owner's own mail client. The first login creates the folders.
    pub fn mailbox(&self) -> Mailbox {
        Mailbox::open(self.port.number, OWNER, PASSWORD, ("Archive", "Drafts"))
    }
}

fn libraries() -> String {
    let folders = ["usr/lib", "lib"].into_iter().flat_map(|lib| fs::read_dir(Path::new(UNPACKED).join(lib)));
    let folders = folders.flatten().map(|entry| entry.unwrap().path().display().to_string());
    folders.filter(|folder| folder.contains("-linux-")).collect::<Vec<_>>().join(":")
}
