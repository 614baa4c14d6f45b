//! A private Exim that demands STARTTLS and a login, and delivers into Dovecot.

use serde_json::json;

use super::OWNER;
use super::certificate::{Certificate, Issuer};
use super::dovecot::Dovecot;
use super::postroom::Entry;
use super::process::{Home, Port, Server};

pub const PASSWORD: &str = "otter-Lantern-4458";

pub struct Exim {
    _server: Server,
    port: Port,
    certificate: Certificate,
    _home: Home,
}

impl Exim {
    /// Accepts mail for one address.
    pub fn start(dovecot: &Dovecot, recipient: &str) -> Self {
        Self::with_transport(dovecot, recipient, "")
    }

    /// With one more setting for the transport that delivers.
    pub fn with_transport(dovecot: &Dovecot, recipient: &str, setting: &str) -> Self {
        Self::with(dovecot, recipient, setting, "")
    }

    /// Also takes XOAUTH2, with any access token that begins so.
    pub fn with_tokens(dovecot: &Dovecot, recipient: &str, beginning: &str) -> Self {
        let pattern = format!(r"\N^user={OWNER}\x01auth=Bearer {beginning}\w*\x01\x01$\N");
        let condition = format!("${{if match{{$auth1}}{{{pattern}}}}}");
        Self::with(dovecot, recipient, "", &format!("XOAUTH2:\ndriver = plaintext\nserver_condition = {condition}"))
    }

    fn with(dovecot: &Dovecot, recipient: &str, setting: &str, authenticator: &str) -> Self {
        let home = Home::new("exim");
        let port = Port::reserve();
        let certificate = Certificate::issue(&home, Issuer::PrivateCa);
        let (dir, uid, gid, number) = (home.path().display(), home.uid, home.gid, port.number);
        let maildir = dovecot.maildir_of(recipient);
        let settings = format!(
            "primary_hostname = mail.example.com
            local_interfaces = 127.0.0.1.{number}
            exim_user = {uid}
            exim_group = {gid}
            deliver_drop_privilege
            keep_environment =
            spool_directory = {dir}/spool
            log_file_path = {dir}/%slog
            pid_file_path = {dir}/pid
            tls_certificate = {pem}
            tls_privatekey = {key}
            auth_advertise_hosts = ${{if def:tls_in_cipher {{*}}}}
            acl_smtp_rcpt = recipient

            begin acl
            recipient:
              accept authenticated = *
                     recipients = {recipient}

            begin routers
            everyone:
              driver = accept
              transport = dovecot

            begin transports
            dovecot:
              driver = appendfile
              maildir_format
              directory = {maildir}
              user = {uid}
              group = {gid}
              return_path_add
              {setting}

            begin authenticators
            {authenticator}
            PLAIN:
              driver = plaintext
              server_prompts = :
              server_condition = ${{if eq{{$auth2 $auth3}}{{{OWNER} {PASSWORD}}}}}
            ",
            pem = certificate.pem.display(),
            key = certificate.key.display(),
            maildir = maildir.display(),
        );
        let file = home.write("exim.conf", settings);
        let command = ["/usr/sbin/exim4", "-C", file.to_str().unwrap(), "-bdf"];
        Self { _server: Server::start(&home, &command, &port, "mainlog"), port, certificate, _home: home }
    }

    /// An IMAP source's `smtp`.
    pub fn smtp(&self) -> serde_json::Value {
        json!({ "host": "127.0.0.1", "port": self.port.number, "ca_file": self.certificate.ca, "password": PASSWORD })
    }

    /// A `[[notify]]` entry that sends through this server.
    pub fn channel(&self, to: &str) -> Entry {
        Entry::new("email")
            .with("name", "mail")
            .with("host", "127.0.0.1")
            .with("port", self.port.number)
            .with("tls", "starttls")
            .with("ca_file", &self.certificate.ca)
            .with("username", OWNER)
            .with("password", PASSWORD)
            .with("from", OWNER)
            .with("to", json!([to]))
    }
}
