//! `login`: signing a source in by OAuth.

use std::io::{BufRead, Read};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use serde_json::json;

use super::Exit;
use super::output::{Output, good};
use crate::config::oauth::{Issuer, Login};
use crate::config::{Config, ConfigError};
use crate::connector::oauth::{Grant, browser, device, is_signed_in};
use crate::connector::try_token;
use crate::domain::failure::FailureKind;

const MAX_PASTED_BYTES: u64 = 1 << 20;

const SEVEN_DAYS: &str = "While your OAuth app is in Testing, Google ends each sign-in after seven days. \
    Publish the app, or make it Internal, before you sign in.";

#[derive(clap::Args)]
pub struct Args {
    /// The source's name [default: the only one with `oauth`]
    source: Option<String>,
    /// Type a short code on another device instead (Microsoft only)
    #[arg(long, conflicts_with_all = ["port", "no_browser"])]
    device: bool,
    /// The loopback port that the browser returns to [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
}

pub async fn run(args: Args, config: Config, out: Output) -> Result<Exit> {
    let named = config.sources.iter().filter(|source| args.source.as_ref().is_none_or(|name| *name == source.name));
    let mut found = named.filter_map(|source| Some((&source.config, source.config.login()?)));
    let (source, login) = match (found.next(), found.next(), &args.source) {
        (Some(only), None, _) => only,
        (Some((_, one)), Some((_, other)), _) => {
            bail!(ConfigError(format!("name the source, such as `{}` or `{}`", one.source, other.source)))
        }
        (None, _, name) => {
            let name = name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
            bail!(ConfigError(format!(
                "there is no IMAP source{name} with `oauth`, and no Graph source{name}; `postroom init` writes one for \
                 Gmail or Microsoft 365"
            )))
        }
    };
    if login.client.application {
        bail!(ConfigError(format!("`{}` signs in as an application, and needs no login", login.source)));
    }
    if let Some(secret) = &login.client.client_secret {
        secret.reveal().await?;
    }
    let grant = if args.device { on_a_device(login).await? } else { in_a_browser(login, &args).await? };

    // A browser that was signed in as somebody else must not replace a grant that works.
    match try_token(source, grant.access_token()).await {
        Err(failure) if failure.kind == FailureKind::Blocked => bail!(failure),
        Err(failure) if is_signed_in(login).await? => {
            bail!("the new sign-in could not be tried, so the earlier one is kept; try again later: {failure}")
        }
        Err(failure) => eprintln!("postroom: the sign-in is kept, but could not be tried: {failure}"),
        Ok(()) => {}
    }
    grant.save(login).await?;
    out.print(&json!({ "status": "signed_in", "source": login.source }), |_| {
        format!("{} as {}. A running daemon notices within a minute.", good("Signed in"), login.signs_in)
    })?;
    Ok(Exit::Done)
}

async fn on_a_device(login: &Login) -> Result<Grant> {
    let Some(url) = &login.endpoints.device else {
        bail!(ConfigError("Google's device flow cannot grant mail; leave out --device, and use any browser".into()));
    };
    let show = |page: &str, code: &str| {
        eprintln!("On any device, open {page} and type the code {code}\nSign in as {}. Waiting…", login.signs_in);
    };
    Ok(device::sign_in(login, url, show).await?)
}

async fn in_a_browser(login: &Login, args: &Args) -> Result<Grant> {
    let sign_in = browser::SignIn::begin(login, args.port.unwrap_or(0)).await?;
    if login.client.provider == Issuer::Google {
        eprintln!("{SEVEN_DAYS}\n");
    }
    eprintln!("Open this in a browser, and sign in as {}:\n\n{}\n", login.signs_in, sign_in.page);
    eprintln!("On another machine the browser ends at a page that cannot load. Paste that page's address here.");
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    if has_desktop && !args.no_browser {
        let mut opener = Command::new("xdg-open");
        opener.arg(sign_in.page.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // The address is printed, so nothing is lost if this fails.
        let _ = opener.spawn();
    }
    let inlet = sign_in.inlet.clone();
    std::thread::spawn(move || {
        for line in std::io::stdin().lock().take(MAX_PASTED_BYTES).lines().map_while(Result::ok) {
            if inlet.offer(&line) {
                break;
            }
            eprintln!("That is not this sign-in's answer. Paste the whole address, with its `code=` and `state=`.");
        }
    });
    Ok(sign_in.finish(login).await?)
}
