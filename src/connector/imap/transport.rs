//! From a host name to a logged-in connection.

use std::time::Duration;

use async_imap::Client;
use async_imap::error::Error;
use async_imap::imap_proto::{Response, Status};
use rustls::pki_types::ServerName;
use secrecy::{ExposeSecret, SecretString};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::folders::inbox_name;
use super::refusal::Throttle;
use super::responses::{Responses, Stream};
use super::session::{Access, Session};
use crate::config::source::ImapConfig;
use crate::config::value::{Endpoint, Period, Tls};
use crate::connector::net::{self, tls};
use crate::connector::oauth;
use crate::domain::failure::Failure;
use crate::evidence::receipt::{Provenance, Receipts};

pub const SERVICE: &str = "imap";

/// RFC 5530's codes for a login that may work later, and the same in the words of servers that have no code.
const TEMPORARY: [&str; 7] = ["UNAVAILABLE", "INUSE", "[LIMIT]", "SERVERBUG", "TEMPORAR", "TOO MANY", "TRY AGAIN"];

pub type Connection = async_imap::Session<Responses>;

pub async fn log_in(
    config: &ImapConfig,
    deadline: Duration,
    throttle: &Throttle,
    receipts: &Receipts,
) -> Result<(Connection, Provenance), Failure> {
    match (&config.oauth_login, &config.password) {
        (Some(login), _) => {
            oauth::with_token(login, receipts, |token| present(config, token, deadline, throttle, receipts)).await
        }
        (None, Some(password)) => {
            present(config, net::credential(password, SERVICE, receipts).await?, deadline, throttle, receipts).await
        }
        (None, None) => Err(Failure::blocked("the source has neither `password` nor `oauth`")),
    }
}

/// Whether this access token opens the inbox. Exchange accepts the login with any account's token.
pub async fn try_token(config: &ImapConfig, token: SecretString) -> Result<(), Failure> {
    let (deadline, receipts) = (Period::or_seconds(config.timeout, 30), Receipts::default());
    let throttle = Throttle::default();
    let connection = present(config, token, deadline, &throttle, &receipts).await?;
    let mut session = Session::open(connection, deadline, throttle, &receipts).await?;
    session.select(&inbox_name(config), Access::Read).await?;
    session.logout().await;
    Ok(())
}

/// `secret` is the password or, with OAuth, an access token.
async fn present(
    config: &ImapConfig,
    secret: SecretString,
    deadline: Duration,
    throttle: &Throttle,
    receipts: &Receipts,
) -> Result<(Connection, Provenance), Failure> {
    let endpoint = config.endpoint();
    let mut call = receipts.begin(SERVICE, "connect");
    let (client, provenance) = timeout(deadline, connect(&endpoint)).await.unwrap_or_else(|_| {
        Err(Failure::transient(format!(
            "{}:{} did not answer in time; check `port` and `tls`",
            endpoint.host.0, endpoint.port
        )))
    })?;
    call.receipt.provenance = provenance;
    call.answered(true);
    drop(call);

    let (username, secret) = (config.username.as_str(), secret.expose_secret());
    let sasl = if config.oauth_login.is_some() {
        Some(("XOAUTH2", format!("user={username}\x01auth=Bearer {secret}\x01\x01")))
    } else {
        // LOGIN's quoted strings are ASCII only.
        (!(username.is_ascii() && secret.is_ascii())).then(|| ("PLAIN", format!("\0{username}\0{secret}")))
    };
    let mut call = receipts.begin(SERVICE, if sasl.is_some() { "AUTHENTICATE" } else { "LOGIN" });
    call.receipt.provenance = provenance;
    let login = async {
        match sasl {
            Some((mechanism, response)) => client.authenticate(mechanism, Once(response)).await,
            None => client.login(username, secret).await,
        }
    };
    match timeout(deadline, login).await.map(|result| result.map_err(|(error, _)| error)) {
        Ok(Ok(connection)) => {
            call.answered(true);
            Ok((connection, provenance))
        }
        Ok(Err(Error::No(text) | Error::Bad(text))) => {
            call.answered(false);
            call.receipt.code = text.contains("AUTHENTICATIONFAILED").then(|| "AUTHENTICATIONFAILED".into());
            Err(throttle.hear(&text).unwrap_or_else(|| refusal(&text, config)))
        }
        Ok(Err(Error::Validate(_))) => Err(Failure::blocked("the username or password has more than one line")),
        _ => Err(Failure::transient("the connection was lost while logging in")),
    }
}

fn refusal(debug_text: &str, config: &ImapConfig) -> Failure {
    let said =
        debug_text.split_once("info: Some(\"").and_then(|(_, rest)| rest.strip_suffix("\")")).unwrap_or(debug_text);
    let upper = said.to_uppercase();
    if !upper.contains("AUTHENTICATIONFAILED") && TEMPORARY.iter().any(|sign| upper.contains(sign)) {
        return Failure::transient(format!("the server cannot log in now: {said}"));
    }
    let advice = match &config.oauth_login {
        Some(login) if login.client.application => format!("give the application access to {}", login.username),
        Some(login) => format!("run {} as {}, and check that IMAP is on for it", oauth::fix(login), login.signs_in),
        None if config.endpoint().host.0.ends_with(".mail.me.com") => {
            "check `username` and `password`: iCloud needs an app password, and takes no alias as the login".into()
        }
        None => "check `username` and `password`: many providers need an app password".into(),
    };
    Failure::blocked(format!("the server refused the login ({said}); {advice}"))
}

/// Any further challenge gets an empty line, which XOAUTH2 waits for after it has told its error.
struct Once(String);

impl async_imap::Authenticator for Once {
    type Response = String;

    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
    }
}

async fn connect(endpoint: &Endpoint) -> Result<(Client<Responses>, Provenance), Failure> {
    let Endpoint { host, port, tls: mode, .. } = endpoint;
    let tcp = TcpStream::connect((host.0.as_str(), *port))
        .await
        .and_then(|tcp| tcp.set_nodelay(true).map(|()| tcp))
        .map_err(|e| {
            Failure::transient(format!("cannot connect to {}:{port}: {e}; check `host` and `port`", host.0))
        })?;
    let provenance = net::provenance(net::publicly_verified(endpoint), tcp.peer_addr().ok());
    let mut client =
        Client::new(if *mode == Tls::Implicit { encrypt(tcp, endpoint).await? } else { Responses::new(tcp) });

    let greeting = client.read_response().await.ok().flatten();
    if !greeting.is_some_and(|greeting| matches!(greeting.parsed(), Response::Data { status: Status::Ok, .. })) {
        return Err(Failure::transient(format!("{}:{port} gave no IMAP greeting; check `port` and `tls`", host.0)));
    }
    if *mode == Tls::Starttls {
        let upgraded = client.run_command_and_check_ok("STARTTLS", None).await;
        upgraded
            .map_err(|_| Failure::transient("the server refused STARTTLS, so Postroom did not log in; check `tls`"))?;
        // A new client, so that nothing that was buffered before the handshake is believed after it.
        client = Client::new(encrypt(client.into_inner().into_stream(), endpoint).await?);
    }
    Ok((client, provenance))
}

async fn encrypt(stream: impl Stream + 'static, endpoint: &Endpoint) -> Result<Responses, Failure> {
    let failed = |why: &dyn std::fmt::Display| {
        Failure::transient(format!("TLS with {} failed: {why}; {}", endpoint.host.0, tls::ADVICE))
    };
    let name = ServerName::try_from(endpoint.host.0.clone()).map_err(|e| failed(&e))?;
    let encrypted = TlsConnector::from(tls::client_config(endpoint)?).connect(name, stream).await;
    Ok(Responses::new(encrypted.map_err(|e| failed(&e))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_iclouds_refusal_names_an_alias_as_a_cause() {
        let names_an_alias = |host: &str| {
            let config = toml::from_str(&format!("host = '{host}'\nusername = 'sam'")).unwrap();
            refusal("[AUTHENTICATIONFAILED] Authentication failed.", &config).text.contains("alias")
        };
        assert_eq!(["imap.mail.me.com", "imap.example.com"].map(names_an_alias), [true, false]);
    }
}
