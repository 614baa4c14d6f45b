//! The questions about the owner and the mailbox.

use std::path::Path;

use anyhow::{Result, bail};
use chrono_tz::TZ_VARIANTS;
use clap::ValueEnum;

use super::Args;
use super::ask::{Asker, Question};
use super::draft::{Draft, quoted};
use super::guide;
use super::provider::Provider;
use crate::config::oauth::{Issuer, is_tenant};
use crate::config::server::Server;
use crate::config::value::{Host, Tls};
use crate::config::{ConfigError, unipile, variable};
use crate::connector::net::tls;
use crate::daemon::link_invitations;

pub const PASSWORD: &str = "IMAP_PASSWORD";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum SignIn {
    /// An app password: the quickest
    Password,
    /// A person signs in by OAuth, with a client of your own
    Oauth,
    /// As an application with a secret of its own, for which nobody signs in (Microsoft Graph only)
    Application,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Encryption {
    /// TLS from the start, often called SSL
    #[value(alias = "ssl")]
    Implicit,
    /// STARTTLS
    Starttls,
    /// None; only for a server on this machine
    None,
}

/// What the later questions need to know.
pub struct Mailbox {
    pub source: String,
    pub address: String,
    pub username: String,
    pub provider: Provider,
    pub oauth: Option<Issuer>,
    /// A person has to run `postroom login`.
    pub needs_login: bool,
    pub through_graph: bool,
    /// The keys that reach its SMTP server.
    pub smtp: Option<Vec<(&'static str, String)>>,
}

pub fn address(text: &str) -> Result<String, String> {
    let mailbox = text.trim_start_matches("mailto:").parse::<lettre::message::Mailbox>().ok();
    let address = mailbox.map(|mailbox| mailbox.email).filter(|address| address.domain().contains('.'));
    address.map(|it| it.to_string()).ok_or_else(|| format!("`{text}` is not an address such as sam@example.com"))
}

pub fn anything(text: &str) -> Result<String, String> {
    Ok(text.into())
}

/// Asks which mailbox it is, and who hosts it.
pub fn identify(args: &Args, asker: &mut Asker) -> Result<Mailbox> {
    let flag = ("address", args.address.as_deref());
    let address = asker.ask(Question { text: "The mailbox's address", flag, default: None }, address)?;
    let (local, domain) =
        address.rsplit_once('@').map(|(a, b)| (a.to_lowercase(), b.to_lowercase())).unwrap_or_default();
    let named = args.provider.as_deref().and_then(|name| Provider::from_str(name, true).ok());
    let provider = match named.or(Provider::of(&domain)).or(args.host.as_ref().map(|_| Provider::Other)) {
        Some(provider) => provider,
        None => asker.choose("Provider: who hosts this mailbox?", Provider::value_variants(), None)?,
    };
    let plain: String = local.chars().filter(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c)).take(32).collect();
    let source = Some(plain).filter(|it| it.starts_with(char::is_alphanumeric)).unwrap_or_else(|| "mail".into());
    // The email channel needs SMTP.
    let wants_imap = args.host.is_some() || args.smtp.is_some() || args.names_the_email_channel();
    let (username, through_graph) = (address.clone(), provider == Provider::Microsoft && !wants_imap);
    Ok(Mailbox { source, username, address, provider, oauth: None, needs_login: false, through_graph, smtp: None })
}

/// Asks how to reach the mailbox, and writes its `[[source]]` with this comment and these further keys.
pub fn connect(
    args: &Args,
    mailbox: &mut Mailbox,
    (comment, keys): (&str, Vec<(&'static str, String)>),
    asker: &mut Asker,
    draft: &mut Draft,
) -> Result<()> {
    let provider = mailbox.provider;
    let domain = mailbox.address.rsplit('@').next().unwrap_or_default().to_lowercase();
    draft.table(comment, "[[source]]");
    draft.set_text("name", &mailbox.source);
    let kind = match provider {
        Provider::Unipile => "unipile",
        _ if mailbox.through_graph => "graph",
        _ => "imap",
    };
    draft.set_text("kind", kind);
    keys.iter().for_each(|(key, value)| draft.set(key, value));
    if let Some(start) = &args.start {
        draft.set_text("start", start);
    }
    if provider == Provider::Unipile {
        through_unipile(args, asker, draft)?;
    } else if mailbox.through_graph {
        draft.set_text("mailbox", &mailbox.address);
        credential(args, &domain, mailbox, asker, draft)?;
    } else {
        servers(args, &domain, mailbox, asker, draft)?;
        if provider == Provider::Microsoft {
            draft.tell(asker, &format!("Unless a setting is changed, {}", link_invitations::REMEDY));
        }
        credential(args, &domain, mailbox, asker, draft)?;
    }
    Ok(())
}

pub fn owner(args: &Args, address: &str, asker: &mut Asker, draft: &mut Draft) -> Result<()> {
    let flag = ("name", args.name.as_deref());
    let name = asker
        .ask(Question { text: "The name that signs its replies (optional)", flag, default: Some("") }, anything)?;
    let system = iana_time_zone::get_timezone().ok().filter(|name| zone(name).is_ok());
    let (flag, default) = (("timezone", args.timezone.as_deref()), system.as_deref().or(Some("UTC")));
    let timezone = asker.ask(Question { text: "Time zone", flag, default }, zone)?;
    draft.table("Whose mail this is. Meetings are judged in this time zone.", "[owner]");
    if !name.is_empty() {
        draft.set_text("name", &name);
    }
    draft.set("addresses", format!("[{}]", quoted(address)));
    draft.set_text("timezone", timezone);
    Ok(())
}

/// A zone's name, or its city alone.
pub fn zone(text: &str) -> Result<&'static str, String> {
    let typed = text.replace(' ', "_");
    let names = || TZ_VARIANTS.iter().map(|zone| zone.name());
    let in_city = |name: &&str| name.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(&typed));
    // Etc/GMT+1 is an hour behind, which nobody means by "GMT+1".
    let found = names().find(|name| name.eq_ignore_ascii_case(&typed));
    let found = found.or_else(|| names().filter(|name| !name.starts_with("Etc/")).find(in_city));
    found.ok_or_else(|| format!("`{text}` is not a time zone such as Europe/Berlin"))
}

fn through_unipile(args: &Args, asker: &mut Asker, draft: &mut Draft) -> Result<()> {
    asker.explain("The access token is on Unipile's dashboard. If that also shows a DSN, your account is on API v1.");
    let usual = variable("UNIPILE_DSN").unwrap_or_default();
    let (text, flag) = ("Unipile DSN (none for API v2)", ("dsn", args.dsn.as_deref()));
    let dsn = asker.ask(Question { text, flag, default: Some(&usual) }, |text| match text {
        "" | "none" => Ok(None),
        dsn => unipile::base_url(dsn, false).map(|_| Some(dsn.to_owned())),
    })?;
    match (dsn, variable("UNIPILE_API_URL")) {
        (Some(dsn), _) => draft.set_text("dsn", &dsn),
        (None, Some(url)) => draft.set_text("api_url", &url),
        (None, None) => {}
    }
    draft.set_secret(asker, ("token", "UNIPILE_ACCESS_TOKEN", "Access token"), |_| Ok(()))?;
    let (text, flag) = ("Account id (optional, if there is only one)", ("account-id", args.account_id.as_deref()));
    let account = asker.ask(Question { text, flag, default: Some("") }, anything)?;
    if !account.is_empty() {
        draft.set_text("account_id", &account);
    }
    Ok(())
}

fn servers(args: &Args, domain: &str, mailbox: &mut Mailbox, asker: &mut Asker, draft: &mut Draft) -> Result<()> {
    let known = mailbox.provider.servers(domain);
    let (bridge, other) = (mailbox.provider == Provider::Proton, known.is_none());
    // Bridge moves to the next free ports, so its usual ones are only offered.
    let settled = known.filter(|_| !bridge);
    let guess = format!("imap.{domain}");
    let flag = ("host", args.host.as_deref().or(settled.map(|it| it.0)));
    let default = known.map(|it| it.0).or(asker.asks.then_some(&guess));
    let mut imap: Server =
        asker.ask(Question { text: "IMAP server, as host or host:port", flag, default }, str::parse)?;
    imap.port = args.port.or(imap.port);

    let encryption = match (args.tls, imap.tls, imap.port) {
        (Some(given), ..) => given,
        _ if bridge => Encryption::Starttls,
        (_, Some(Tls::Implicit), _) | (.., None | Some(993)) => Encryption::Implicit,
        (.., Some(port)) => {
            let offered = &Encryption::value_variants().get(..2 + usize::from(imap.host.is_loopback()));
            let text = format!("TLS: how is port {port} encrypted?");
            asker.choose(&text, offered.unwrap_or_default(), Some(Encryption::Starttls))?
        }
    };
    let tls = encryption.to_possible_value().map(|it| ("tls", quoted(it.get_name())));
    let usual = encryption == Encryption::Implicit && matches!(imap.port, None | Some(993));
    let mut keys = place(&imap.host, imap.port);
    keys.extend(tls.clone().filter(|_| !usual));

    let trust = match encryption {
        Encryption::None => None,
        _ => certificate(args, bridge, other && imap.host.is_loopback(), asker)?,
    };
    keys.extend(trust.clone());
    keys.iter().for_each(|(key, value)| draft.set(key, value));

    let is_icloud = mailbox.provider == Provider::Icloud;
    if is_icloud && args.username.is_none() {
        asker.explain("iCloud takes no alias as the login. If this address is one, give the account's own address.");
    }
    let given = args.username.as_deref().or((!other && !is_icloud).then_some(&mailbox.address));
    let question = Question { text: "Login", flag: ("username", given), default: Some(&mailbox.address) };
    mailbox.username = asker.ask(question, anything)?;
    draft.set_text("username", &mailbox.username);

    let text = "SMTP server, to send replies that you approve (optional)";
    let mut offered = known.map(|it| it.1);
    if let Some(server) =
        offered.take_if(|_| mailbox.provider == Provider::Microsoft && !args.names_the_email_channel())
        && args.smtp.is_none()
    {
        let note =
            "Most Microsoft accounts have Authenticated SMTP turned off, and Postroom reads and drafts without it.";
        draft.tell(asker, &format!("{note}\nIf yours has it on, the SMTP server is {server}."));
    }
    let flag = ("smtp", args.smtp.as_deref().or(offered.filter(|_| !bridge)));
    let read = |text: &str| if matches!(text, "" | "none") { Ok(None) } else { text.parse::<Server>().map(Some) };
    if let Some(smtp) = asker.ask(Question { text, flag, default: offered.or(Some("")) }, read)? {
        let mut keys = place(&smtp.host, smtp.port);
        let unencrypted = tls.filter(|_| encryption == Encryption::None && smtp.host.is_loopback());
        keys.extend(smtp.tls.map(|_| ("tls", quoted("implicit"))).or(unencrypted));
        let inline: Vec<_> = keys.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        draft.set("smtp", format!("{{ {} }}", inline.join(", ")));
        keys.extend(trust.filter(|_| smtp.host == imap.host));
        mailbox.smtp = Some(keys);
    }
    Ok(())
}

fn place(host: &Host, port: Option<u16>) -> Vec<(&'static str, String)> {
    std::iter::once(("host", quoted(&host.0))).chain(port.map(|port| ("port", port.to_string()))).collect()
}

/// Whom to trust, where the system's roots will not do.
fn certificate(args: &Args, needed: bool, likely: bool, asker: &mut Asker) -> Result<Option<(&'static str, String)>> {
    let (key, flag) = match &args.ca_file {
        Some(file) => ("ca_file", ("ca-file", Some(file.as_str()))),
        None => ("pinned_certificate", ("pinned-certificate", args.pinned_certificate.as_deref())),
    };
    if !needed && !likely && flag.1.is_none() {
        return Ok(None);
    }
    let (text, default) = if needed {
        asker.explain("In Bridge, under Settings, Advanced settings, export the TLS certificates.");
        ("The exported cert.pem", None)
    } else {
        ("The server's certificate, if it is its own (a PEM file; optional)", Some(""))
    };
    asker.ask(Question { text, flag, default }, |text| {
        if text.is_empty() {
            return Ok(None);
        }
        let path = file(text)?;
        tls::certificates(Path::new(&path)).map_err(|failure| failure.text)?;
        Ok(Some((key, quoted(&path))))
    })
}

/// The full path of a file that exists, typed or dragged into the terminal.
pub fn file(text: &str) -> Result<String, String> {
    let text = text.trim_matches(['"', '\'']);
    let at_home = text.strip_prefix("~/").zip(dirs::home_dir()).map(|(rest, home)| home.join(rest));
    let path = at_home.unwrap_or_else(|| text.into());
    let path = std::path::absolute(path).ok().filter(|path| path.is_file());
    path.and_then(|path| path.to_str().map(str::to_owned)).ok_or_else(|| "there is no such file".into())
}

fn credential(args: &Args, domain: &str, mailbox: &mut Mailbox, asker: &mut Asker, draft: &mut Draft) -> Result<()> {
    // An account such as one at outlook.com belongs to no organisation, so it has no delegates and no applications.
    let in_organisation = mailbox.provider == Provider::Microsoft && !Provider::is_microsofts_own(domain);
    let way = way_to_sign_in(args, mailbox, in_organisation, asker)?;
    mailbox.oauth = mailbox.provider.issuer().filter(|_| way != SignIn::Password);
    mailbox.needs_login = way == SignIn::Oauth;

    let mut delegate = None;
    if in_organisation && mailbox.needs_login {
        asker.explain("A shared mailbox has no sign-in of its own, so a person with Full Access to it signs in.");
        let (text, flag) =
            ("That person's address (only for a shared mailbox)", ("delegate", args.delegate.as_deref()));
        let read = |text: &str| if text.is_empty() { Ok(None) } else { address(text).map(Some) };
        delegate = asker.ask(Question { text, flag, default: Some("") }, read)?;
        delegate.iter().for_each(|delegate| draft.set_text("delegate", delegate));
    } else if args.delegate.is_some() {
        bail!(ConfigError("--delegate is for a person who signs in to an organisation's Microsoft mailbox".into()));
    }

    let Some(issuer) = mailbox.oauth else {
        asker.explain(mailbox.provider.password_advice());
        return draft.set_secret(asker, ("password", PASSWORD, "Password"), |_| Ok(()));
    };
    match issuer {
        Issuer::Google => asker.explain(guide::GOOGLE),
        Issuer::Microsoft if way == SignIn::Application => draft.tell(asker, guide::APPLICATION),
        Issuer::Microsoft if mailbox.through_graph => asker.explain(&guide::graph(delegate.is_some())),
        Issuer::Microsoft => asker.explain(guide::MICROSOFT),
    }
    client(args, mailbox, issuer, asker, draft)
}

fn way_to_sign_in(args: &Args, mailbox: &Mailbox, in_organisation: bool, asker: &mut Asker) -> Result<SignIn> {
    let wanted = args.sign_in.or(args.client_id.as_ref().map(|_| SignIn::Oauth));
    let has_applications = mailbox.through_graph && in_organisation;
    let mut choose = |usual, other| asker.choose("Sign-in: how?", &[usual, other], Some(usual));
    match (mailbox.provider.issuer(), wanted) {
        (_, Some(SignIn::Application)) if !has_applications => {
            bail!(ConfigError("--sign-in application is for an organisation's mailbox in Microsoft Graph".into()))
        }
        (None, Some(SignIn::Oauth)) => bail!(ConfigError("OAuth is for --provider gmail or microsoft".into())),
        (Some(Issuer::Microsoft), Some(SignIn::Password)) => bail!(ConfigError("Microsoft takes only OAuth".into())),
        (_, Some(wanted)) => Ok(wanted),
        (None, None) => Ok(SignIn::Password),
        (Some(Issuer::Google), None) => choose(SignIn::Password, SignIn::Oauth),
        (Some(Issuer::Microsoft), None) if has_applications => choose(SignIn::Oauth, SignIn::Application),
        (Some(Issuer::Microsoft), None) => Ok(SignIn::Oauth),
    }
}

/// Asks for the OAuth client, and writes its table.
fn client(args: &Args, mailbox: &Mailbox, issuer: Issuer, asker: &mut Asker, draft: &mut Draft) -> Result<()> {
    let is_application = !mailbox.needs_login;
    let who = if is_application { "Postroom".into() } else { format!("`postroom login {}`", mailbox.source) };
    draft.table(&format!("Your OAuth client. {who} signs in."), "[source.oauth]");
    draft.set_text("provider", &issuer.to_string().to_lowercase());
    let question = Question { text: "Client id", flag: ("client-id", args.client_id.as_deref()), default: None };
    let one_word = |text: &str| if text.contains(' ') { Err("an id has no spaces".into()) } else { anything(text) };
    draft.set_text("client_id", &asker.ask(question, one_word)?);
    if issuer == Issuer::Microsoft {
        let (flag, default) = (("tenant", args.tenant.as_deref()), (!is_application).then_some("common"));
        let read = |text: &str| if is_tenant(text) { anything(text) } else { Err("that is no id or domain".into()) };
        draft.set_text("tenant", &asker.ask(Question { text: "Directory (tenant) id", flag, default }, read)?);
    }
    if is_application {
        draft.set("application", true);
    }
    if issuer == Issuer::Google || is_application {
        draft.set_secret(asker, ("client_secret", "OAUTH_CLIENT_SECRET", "Client secret"), |_| Ok(()))?;
    }
    if let Some(url) = &args.oauth_url {
        draft.set_text("base_url", url);
    }
    Ok(())
}
