//! Sending one mail over SMTP.

use std::time::Duration;

use lettre::address::Envelope;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, CertificateStore, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use secrecy::{ExposeSecret, SecretString};

use super::tls;
use crate::config::notify::SmtpConfig;
use crate::config::oauth::Issuer;
use crate::config::value::{Endpoint, Period, Tls};
use crate::connector::oauth;
use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::receipt::{Call, Provenance, Receipts};

const SERVICE: &str = "smtp";
const MICROSOFT_ADVICE: &str = "most Microsoft accounts have Authenticated SMTP turned off. Have an administrator turn it \
    on (Set-CASMailbox USER -SmtpClientAuthenticationDisabled $false), or use Microsoft Graph, with `kind = \"graph\"`, \
    which needs no SMTP";

pub struct Smtp {
    config: SmtpConfig,
    endpoint: Endpoint,
    timeout: Duration,
}

impl Smtp {
    pub fn new(config: SmtpConfig) -> Self {
        Self { endpoint: config.endpoint(), timeout: Period::or_seconds(config.timeout, 60), config }
    }

    /// Connects and logs in, and sends nothing.
    pub async fn check(&self, receipts: &Receipts) -> Result<(), Failure> {
        let (session, _) = self.connect(receipts).await?;
        self.quit(session).await;
        Ok(())
    }

    pub async fn send(&self, envelope: &Envelope, mail: &[u8], receipts: &Receipts) -> Result<(), Failure> {
        let (mut session, provenance) = self.connect(receipts).await?;
        let mut call = receipts.begin(SERVICE, "MAIL, RCPT, DATA");
        call.receipt.provenance = provenance;
        // Only the answer to the final dot tells whether the mail was taken.
        let accepted = self.step(&mut call, FailureKind::Unknown, session.send(envelope, mail)).await?;
        call.receipt.status = Some(accepted.code().into());
        self.quit(session).await;
        Ok(())
    }

    async fn connect(&self, receipts: &Receipts) -> Result<(AsyncSmtpConnection, Provenance), Failure> {
        match (&self.config.oauth_login, &self.config.password) {
            (Some(login), _) => oauth::with_token(login, receipts, |token| self.log_in(Some(token), receipts)).await,
            (None, Some(password)) => {
                self.log_in(Some(super::credential(password, SERVICE, receipts).await?), receipts).await
            }
            (None, None) => self.log_in(None, receipts).await,
        }
    }

    /// `secret` is the password or, with OAuth, an access token.
    async fn log_in(
        &self,
        secret: Option<SecretString>,
        receipts: &Receipts,
    ) -> Result<(AsyncSmtpConnection, Provenance), Failure> {
        let Endpoint { host, port, tls: mode, .. } = &self.endpoint;
        let mut call = receipts.begin(SERVICE, "connect");
        let lookup = tokio::time::timeout(self.timeout, tokio::net::lookup_host((host.0.as_str(), *port))).await;
        let peers: Vec<_> = match lookup {
            Ok(Ok(peers)) => peers.collect(),
            _ => return Err(Failure::transient(format!("cannot find the SMTP server {}; check `host`", host.0))),
        };
        let parameters = if *mode == Tls::None { None } else { Some(self.tls_parameters()?) };
        let hello = ClientId::default();
        let opening = async {
            let implicit = parameters.clone().filter(|_| *mode == Tls::Implicit);
            let mut session =
                AsyncSmtpConnection::connect_tokio1(peers.as_slice(), Some(self.timeout), &hello, implicit, None)
                    .await?;
            if let Some(parameters) = parameters.filter(|_| *mode == Tls::Starttls) {
                session.starttls(parameters, &hello).await?;
            }
            Ok(session)
        };
        let mut session = self.step(&mut call, FailureKind::Transient, opening).await.map_err(|failure| {
            // A server that turns a connection away has not refused any mail.
            Failure::transient(format!("{failure}; {}", tls::ADVICE))
        })?;
        self.check_pin(&session).inspect_err(|_| call.answered(false))?;
        let provenance = super::provenance(super::publicly_verified(&self.endpoint), peers.first().copied());
        call.receipt.provenance = provenance;
        drop(call);

        if let (Some(username), Some(secret)) = (&self.config.username, secret) {
            let credentials = Credentials::new(username.clone(), secret.expose_secret().to_owned());
            let (mechanisms, advice) = match &self.config.oauth_login {
                Some(login) if login.client.provider == Issuer::Microsoft => {
                    (&[Mechanism::Xoauth2][..], MICROSOFT_ADVICE.to_owned())
                }
                Some(login) => {
                    (&[Mechanism::Xoauth2][..], format!("allow SMTP for this account, or run {}", oauth::fix(login)))
                }
                None => (DEFAULT_MECHANISMS, "check `username` and `password`".into()),
            };
            let mut call = receipts.begin(SERVICE, "AUTH");
            call.receipt.provenance = provenance;
            let login = self.step(&mut call, FailureKind::Transient, session.auth(mechanisms, &credentials)).await;
            login.map_err(|failure| match failure.kind {
                FailureKind::Transient => failure,
                _ => Failure::blocked(format!("{failure}; {advice}")),
            })?;
        }
        Ok((session, provenance))
    }

    fn tls_parameters(&self) -> Result<TlsParameters, Failure> {
        let unusable = |e: Error| Failure::transient(format!("cannot set up TLS: {e}"));
        let mut builder = TlsParameters::builder(self.endpoint.host.0.clone());
        if self.endpoint.pinned_certificate.is_some() {
            // lettre takes no verifier of ours. It still checks the handshake's signature, and `check_pin` the rest.
            builder = builder.dangerous_accept_invalid_certs(true);
        } else if let Some(file) = &self.endpoint.ca_file {
            builder = builder.certificate_store(CertificateStore::None);
            for root in tls::certificates(&file.0)? {
                builder = builder.add_root_certificate(Certificate::from_der(root.to_vec()).map_err(unusable)?);
            }
        }
        builder.build_rustls().map_err(unusable)
    }

    fn check_pin(&self, session: &AsyncSmtpConnection) -> Result<(), Failure> {
        let Some(file) = self.endpoint.pinned_certificate.as_ref().filter(|_| self.endpoint.tls != Tls::None) else {
            return Ok(());
        };
        let presented = session.peer_certificate().unwrap_or_default();
        if tls::certificates(&file.0)?.iter().any(|pinned| **pinned == *presented) {
            return Ok(());
        }
        Err(Failure::transient("the SMTP server's certificate is not the one in `pinned_certificate`"))
    }

    /// `silence` is what it means when no answer comes.
    async fn step<T>(
        &self,
        call: &mut Call,
        silence: FailureKind,
        step: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        let error = match tokio::time::timeout(self.timeout, step).await {
            Ok(Ok(value)) => {
                call.answered(true);
                return Ok(value);
            }
            Ok(Err(error)) => error,
            Err(_) => return Err(Failure::new(silence, "the SMTP server did not answer in time")),
        };
        let status = error.status().map(u16::from);
        if status.is_some() {
            call.answered(false);
            call.receipt.status = status;
        }
        let kind = match status {
            Some(530 | 534 | 535) => FailureKind::Blocked,
            Some(500..) => FailureKind::Permanent,
            Some(_) => FailureKind::Transient,
            None if error.is_client() => FailureKind::Permanent,
            None => silence,
        };
        Err(Failure::new(kind, format!("the SMTP server at {} failed: {error}", self.endpoint.host.0)))
    }

    async fn quit(&self, mut session: AsyncSmtpConnection) {
        // The work is done, so a failed goodbye changes nothing.
        let _ = tokio::time::timeout(Duration::from_secs(2), session.quit()).await;
    }
}
