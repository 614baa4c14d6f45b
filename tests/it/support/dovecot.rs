//! A private Dovecot 2.3. Any user name logs in with [`PASSWORD`], and gets a mailbox of its own.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};

use super::certificate::{Certificate, Issuer};
use super::imap::Mailbox;
use super::postroom::Entry;
use super::process::{Home, Port, Server, run};
use super::{OWNER, files_in, read_text, wait_until};

pub const PASSWORD: &str = "heron-Quill-7731";

const CAPABILITIES: &str =
    "IMAP4rev1 SASL-IR ID ENABLE IDLE UNSELECT CHILDREN NAMESPACE UIDPLUS LIST-EXTENDED MOVE SPECIAL-USE LITERAL+";

#[derive(Clone, Copy, Default)]
pub enum Folders {
    #[default]
    Usual,
    Gmail,
    GmailWithoutAllMail,
    /// Everything lies below `INBOX.`, under names in modified UTF-7.
    Localised,
    /// Only an inbox, in the namespace `INBOX.`.
    Bare,
}

impl Folders {
    /// The archive and the drafts, as IMAP spells them.
    pub fn archive_and_drafts(self) -> (&'static str, &'static str) {
        match self {
            Self::Usual => ("Archive", "Drafts"),
            Self::Gmail | Self::GmailWithoutAllMail => ("[Gmail]/All Mail", "[Gmail]/Drafts"),
            Self::Localised => ("INBOX.&X1JoYw-", "INBOX.Entw&APw-rfe"),
            Self::Bare => ("INBOX.Archive", "INBOX.Drafts"),
        }
    }

    fn namespace(self) -> String {
        let (prefix, separator, folders): (_, _, &[_]) = match self {
            Self::Usual => ("", '/', &[("Archive", "Archive"), ("Drafts", "Drafts"), ("Sent", "Sent")]),
            Self::Gmail => ("", '/', &[("[Gmail]/All Mail", "All"), ("[Gmail]/Drafts", "Drafts")]),
            Self::GmailWithoutAllMail => ("", '/', &[("[Gmail]/Drafts", "Drafts"), ("[Gmail]/Trash", "Trash")]),
            Self::Localised => ("INBOX.", '.', &[("归档", "Archive"), ("Entwürfe", "Drafts")]),
            Self::Bare => ("INBOX.", '.', &[]),
        };
        let mut text = format!("namespace inbox {{\ninbox = yes\nprefix = {prefix}\nseparator = {separator}\n");
        for (name, role) in folders {
            text += &format!("mailbox \"{name}\" {{\nauto = create\nspecial_use = \\{role}\n}}\n");
        }
        text + "}\n"
    }
}

#[derive(Default)]
pub struct Options {
    pub folders: Folders,
    /// Offers STARTTLS, and implicit TLS on a second port.
    pub tls: Option<Issuer>,
    /// Capabilities that are not advertised. The commands still work, so check [`Dovecot::commands`].
    pub hidden: &'static [&'static str],
    /// Stores mail as mdbox, where a copy costs nothing, and not as Maildir.
    pub mdbox: bool,
    /// Also takes XOAUTH2, and asks this URL about each token.
    pub introspection: Option<String>,
}

pub struct Dovecot {
    server: Server,
    pub port: Port,
    tls_port: Port,
    certificate: Option<Certificate>,
    folders: Folders,
    home: Home,
}

impl Dovecot {
    pub fn start() -> Self {
        Self::with(Options::default())
    }

    pub fn with(options: Options) -> Self {
        let home = Home::new("dovecot");
        home.create_dir("users");
        home.create_dir("rawlog-example.com");
        let (port, tls_port) = (Port::reserve(), Port::reserve());
        let certificate = options.tls.map(|issuer| Certificate::issue(&home, issuer));
        let settings = settings(&home, &options, &port, certificate.as_ref().zip(Some(&tls_port)));
        let settings = options.introspection.as_ref().map(|url| xoauth2(&home, url)).unwrap_or_default() + &settings;
        let file = home.write("dovecot.conf", settings + &options.folders.namespace());
        let server = Server::start(&home, &["/usr/sbin/dovecot", "-F", "-c", file.to_str().unwrap()], &port, "log");
        Self { server, port, tls_port, certificate, folders: options.folders, home }
    }

    /// Stops the server with all its sessions, and starts it again on the same port.
    pub fn restart(&mut self) {
        self.server.stop();
        self.start_again();
    }

    /// Copies the owner's files, as a backup does. No client may be connected.
    pub fn copy(&self) -> PathBuf {
        self.wait_for_sessions();
        let copy = self.home.path().join(format!("copy-{:x}", rand::random::<u64>()));
        run(self.home.command("cp").arg("-a").args([&self.maildir_of(OWNER), &copy]));
        copy
    }

    /// Puts a copy back. UIDVALIDITY is as it was then, and the UIDs since then are given out again.
    pub fn restore(&mut self, copy: &Path) {
        self.server.stop();
        let mail = self.maildir_of(OWNER);
        fs::rename(&mail, self.home.path().join(format!("lost-{:x}", rand::random::<u64>()))).unwrap();
        run(self.home.command("cp").arg("-aT").args([copy, &mail]));
        self.start_again();
    }

    fn start_again(&mut self) {
        // A login process can outlive its master for a moment, and its socket would pass for the new server's.
        wait_until("the old server has let go of its port", || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.port.number)).is_err()
        });
        let file = self.home.path().join("dovecot.conf");
        let command = ["/usr/sbin/dovecot", "-F", "-c", file.to_str().unwrap()];
        self.server = Server::start(&self.home, &command, &self.port, "log");
    }

    /// The owner's mailbox as a `[[source]]`, without TLS, that starts from the first message.
    pub fn source(&self) -> Entry {
        Entry::new("imap")
            .with("name", "support")
            .with("host", "127.0.0.1")
            .with("port", self.port.number)
            .with("tls", "none")
            .with("username", OWNER)
            .with("password", PASSWORD)
            .with("start", "all")
    }

    /// The same over implicit TLS, with nothing said on whom to trust.
    pub fn tls_source(&self) -> Entry {
        self.source().with("tls", "implicit").with("port", self.tls_port.number)
    }

    pub fn certificate(&self) -> &Certificate {
        self.certificate.as_ref().expect("this Dovecot has no TLS")
    }

    /// The owner's own mail client.
    pub fn mailbox(&self) -> Mailbox {
        self.mailbox_of(OWNER)
    }

    pub fn mailbox_of(&self, address: &str) -> Mailbox {
        // The mailbox depends on the local part alone; another domain keeps this client out of the raw log.
        let user = format!("{}@client.example", local_part(address));
        Mailbox::open(self.port.number, &user, PASSWORD, self.folders.archive_and_drafts())
    }

    pub fn maildir_of(&self, address: &str) -> PathBuf {
        self.home.path().join("users").join(local_part(address)).join("mail")
    }

    /// Loses the owner's indexes, as a restore from backup does: UIDVALIDITY changes and UIDs start from 1.
    /// No client may be connected.
    pub fn renumber(&self) {
        self.wait_for_sessions();
        for file in files_in(&self.maildir_of(OWNER)) {
            let name = file.file_name().unwrap().to_str().unwrap();
            if name == "dovecot-uidlist" || name.contains(".index") {
                fs::remove_file(file).unwrap();
            }
        }
    }

    fn wait_for_sessions(&self) {
        wait_until("every session has ended", || {
            let log = self.server.log();
            log.matches(" Login: ").count() <= log.lines().filter(|line| line.contains(" out=")).count()
        });
    }

    /// Every line that Postroom sent after logging in, in capitals and without its tag.
    pub fn commands(&self) -> Vec<String> {
        let logs = files_in(&self.home.path().join("rawlog-example.com"));
        let inputs = logs.iter().filter(|file| file.extension().is_some_and(|extension| extension == "in"));
        let text: String = inputs.map(|file| read_text(file)).collect();
        // Each line begins with a time and a tag.
        text.lines().filter_map(|line| line.splitn(3, ' ').nth(2)).map(str::to_uppercase).collect()
    }

    /// How often Postroom sent this command, with or without `UID`.
    pub fn count(&self, verb: &str) -> usize {
        self.commands().iter().filter(|line| line.trim_start_matches("UID ").split(' ').next() == Some(verb)).count()
    }

    /// For each of Postroom's logins, whether it came over TLS.
    pub fn logins_over_tls(&self) -> Vec<bool> {
        let login = format!(" Login: user=<{OWNER}>");
        self.server.log().lines().filter(|line| line.contains(&login)).map(|line| line.contains(", TLS")).collect()
    }
}

fn xoauth2(home: &Home, url: &str) -> String {
    let lookup = format!(
        "introspection_mode = post\nintrospection_url = {url}\nusername_attribute = email\n\
         active_attribute = active\nactive_value = true\n"
    );
    let file = home.write("oauth2.conf", lookup);
    format!(
        "auth_mechanisms = plain xoauth2\npassdb {{\ndriver = oauth2\nmechanisms = xoauth2\nargs = {}\n}}\n",
        file.display()
    )
}

fn local_part(address: &str) -> &str {
    address.split('@').next().unwrap()
}

fn settings(home: &Home, options: &Options, port: &Port, tls: Option<(&Certificate, &Port)>) -> String {
    let (dir, uid, gid, port) = (home.path().display(), home.uid, home.gid, port.number);
    let [user, group] = ["-un", "-gn"].map(|flag| run(home.command("id").arg(flag)));
    let format = if options.mdbox { "mdbox" } else { "maildir" };
    let mut capabilities: Vec<_> = CAPABILITIES.split(' ').filter(|name| !options.hidden.contains(name)).collect();
    if matches!(options.folders, Folders::Gmail | Folders::GmailWithoutAllMail) {
        capabilities.push("X-GM-EXT-1");
    }
    let capabilities = capabilities.join(" ");
    let (ssl, tls_port) = match tls {
        Some((Certificate { pem, key, .. }, port)) => {
            (format!("yes\nssl_cert = <{}\nssl_key = <{}", pem.display(), key.display()), port.number)
        }
        None => ("no".to_owned(), 0),
    };
    format!(
        "protocols = imap
        listen = 127.0.0.1
        ssl = {ssl}
        imap_capability = {capabilities}

        base_dir = {dir}/sockets
        state_dir = {dir}/state
        log_path = {dir}/log
        rawlog_dir = {dir}/rawlog-%d
        mail_location = {format}:~/mail
        mail_fsync = never

        # One unprivileged user runs everything, so nothing can chroot.
        default_internal_user = {user}
        default_login_user = {user}
        default_internal_group = {group}
        first_valid_uid = {uid}
        service imap-login {{
          chroot =
          inet_listener imap {{
            port = {port}
          }}
          inet_listener imaps {{
            port = {tls_port}
          }}
        }}

        # Neither a wrong password nor many connections may slow a test.
        auth_failure_delay = 0
        mail_max_userip_connections = 0
        default_process_limit = 4000
        default_client_limit = 17000
        service imap {{
          process_limit = 4000
        }}
        service anvil {{
          chroot =
          unix_listener anvil-auth-penalty {{
            mode = 0
          }}
        }}

        passdb {{
          driver = static
          args = password={PASSWORD} nodelay=y
        }}
        userdb {{
          driver = static
          args = uid={uid} gid={gid} home={dir}/users/%n
        }}
        "
    )
}
