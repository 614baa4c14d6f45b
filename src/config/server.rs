//! A mail server's `host`, as people paste it: perhaps with a scheme and a port.

use std::str::FromStr;

use super::value::{Host, Tls, deserialize_by_parsing};

#[derive(Debug, Clone)]
pub struct Server {
    pub host: Host,
    pub port: Option<u16>,
    /// No scheme turns encryption off.
    pub tls: Option<Tls>,
}

deserialize_by_parsing!(Server);

impl Server {
    /// Refuses a `port` or `tls` that says otherwise.
    pub(super) fn check(&self, port: Option<u16>, tls: Option<Tls>) -> Result<(), String> {
        match (self.port.zip(port), self.tls.zip(tls)) {
            (Some((one, other)), _) if one != other => Err(format!("`host` names port {one}, but `port` is {other}")),
            (_, Some((one, other))) if one != other => {
                Err("the scheme in `host` means implicit TLS, but `tls` says otherwise; remove one".into())
            }
            _ => Ok(()),
        }
    }
}

impl FromStr for Server {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let (scheme, rest) = text.split_once("://").unwrap_or(("", &text));
        let tls = match scheme {
            "imaps" | "smtps" | "ssl" => Some(Tls::Implicit),
            "" | "imap" | "smtp" | "tls" | "http" | "https" => None,
            _ => return Err("the host's scheme is not IMAP's or SMTP's; give a name such as mail.example.com".into()),
        };
        let rest = rest.trim_end_matches('/');
        if let Ok(host) = rest.parse() {
            return Ok(Self { host, port: None, tls });
        }
        // The text is not quoted, since a URL may hold a password.
        let with_port = rest.rsplit_once(':').and_then(|(host, port)| host.parse().ok().zip(port.parse().ok()));
        let (host, port) = with_port.ok_or("a host is a name such as mail.example.com, with no login or path")?;
        Ok(Self { host, port: Some(port), tls })
    }
}
