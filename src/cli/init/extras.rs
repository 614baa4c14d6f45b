//! The questions about a calendar and a channel.

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::Args;
use super::ask::{Asker, Question};
use super::draft::Draft;
use super::mailbox::{self, Mailbox, PASSWORD, anything};
use super::provider::Provider;
use crate::config::ConfigError;
use crate::config::oauth::Issuer;
use crate::config::telegram::{Addressee, bot_id};
use crate::config::value::service_url;

const GOOGLE_CALDAV: &str = "https://apidata.googleusercontent.com/caldav/v2";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Calendar {
    /// The account's own
    Account,
    /// A published .ics address
    Feed,
    /// An .ics file on this machine
    File,
    /// A CalDAV server
    Caldav,
    /// None: replies to invitations will promise nothing
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Channel {
    /// A mail to a person, sent from this mailbox
    Email,
    /// A Slack incoming webhook
    Slack,
    /// A Discord webhook
    Discord,
    /// A Telegram bot
    Telegram,
    /// Your own program, by HTTP
    Webhook,
    /// None: only the log
    None,
}

fn url(text: &str) -> Result<(), String> {
    service_url(text, false).map(drop).map_err(|_| "that is not an address that begins with https://".into())
}

/// `owner` is given where the file has other mailboxes or people.
pub fn calendar(
    args: &Args,
    mailbox: &Mailbox,
    owner: Option<&str>,
    asker: &mut Asker,
    draft: &mut Draft,
) -> Result<()> {
    let provider = mailbox.provider;
    let has_own = mailbox.through_graph
        || provider == Provider::Unipile
        || provider.caldav().is_some()
        || mailbox.oauth == Some(Issuer::Google);
    let implied =
        args.calendar_file.as_ref().map(|_| Calendar::File).or(args.caldav_url.as_ref().map(|_| Calendar::Caldav));
    let chosen = match args.calendar.or(implied) {
        Some(chosen) => chosen,
        None => {
            let offered = Calendar::value_variants().get(usize::from(!has_own)..).unwrap_or_default();
            let default = if has_own { Calendar::Account } else { Calendar::None };
            let promise =
                if mailbox.through_graph { "It writes only the responses that you approve." } else { "It only reads." };
            asker.choose(
                &format!("Calendar: where does Postroom see when you are free? {promise}"),
                offered,
                Some(default),
            )?
        }
    };
    let kind = match chosen {
        Calendar::None => return Ok(()),
        Calendar::Account if !has_own => {
            bail!(ConfigError("this account has no calendar that Postroom can reach; use --calendar feed".into()))
        }
        Calendar::Account if mailbox.through_graph => return Ok(()),
        // The source reads its own account's, while an entry would take the first Unipile source's.
        Calendar::Account if provider == Provider::Unipile && owner.is_some() => return Ok(()),
        Calendar::Account if provider == Provider::Unipile => "unipile",
        Calendar::Account | Calendar::Caldav => "caldav",
        Calendar::Feed | Calendar::File => "ics",
    };
    draft.table("Replies to meeting requests are drafted from this calendar.", "[[calendar]]");
    draft.set_text("kind", kind);
    if let Some(owner) = owner {
        draft.set_text("owner", owner);
    }
    match (chosen, provider.caldav()) {
        (Calendar::Account, Some(server)) => {
            draft.set_text("url", server);
            draft.set_text("username", &mailbox.username);
            draft.refer("password", PASSWORD);
        }
        (Calendar::Account, None) if mailbox.oauth.is_some() => {
            let id: String = url::form_urlencoded::byte_serialize(mailbox.address.as_bytes()).collect();
            draft.set_text("url", &format!("{GOOGLE_CALDAV}/{id}/events"));
            draft.set_text("login", &mailbox.source);
        }
        (Calendar::Feed, _) => {
            asker.explain(provider.feed_advice());
            draft.set_secret(asker, ("url", "CALENDAR_URL", "The calendar's address"), url)?;
        }
        (Calendar::File, _) => {
            let flag = ("calendar-file", args.calendar_file.as_deref());
            draft.set_text("path", &asker.ask(Question { text: "The .ics file", flag, default: None }, mailbox::file)?);
        }
        (Calendar::Caldav, _) => {
            let flag = ("caldav-url", args.caldav_url.as_deref());
            let read = |text: &str| url(text).and_then(|()| anything(text));
            draft.set_text("url", &asker.ask(Question { text: "The CalDAV server's URL", flag, default: None }, read)?);
            let (flag, default) = (("caldav-username", args.caldav_username.as_deref()), Some(&*mailbox.username));
            draft.set_text("username", &asker.ask(Question { text: "CalDAV login", flag, default }, anything)?);
            draft.set_secret(asker, ("password", "CALDAV_PASSWORD", "CalDAV password"), |_| Ok(()))?;
        }
        _ => {}
    }
    Ok(())
}

/// The first channel, with the digest.
pub fn channel(args: &Args, mailbox: &Mailbox, asker: &mut Asker, draft: &mut Draft) -> Result<()> {
    let chosen = choose_channel(args, "Channel: where do complaints and alerts go?", Some(mailbox), asker)?;
    if chosen != Channel::None {
        draft.table("Complaints and alerts go here.", "[[notify]]");
        describe_channel(args, chosen, Some(mailbox), asker, draft)?;
        draft.table("Each day, a summary goes there too. Remove this table to have none.", "[digest]");
        draft.set_text("at", "08:00");
    }
    Ok(())
}

pub fn choose_channel(args: &Args, question: &str, mailbox: Option<&Mailbox>, asker: &mut Asker) -> Result<Channel> {
    let implied = args.to.as_ref().map(|_| Channel::Email).or(args.chat_id.as_ref().map(|_| Channel::Telegram));
    let cannot_mail = mailbox.is_none_or(|mailbox| mailbox.smtp.is_none());
    let offered = Channel::value_variants().get(usize::from(cannot_mail)..).unwrap_or_default();
    args.channel.or(implied).map_or_else(|| asker.choose(question, offered, Some(Channel::None)), Ok)
}

/// Writes the keys of a `[[notify]]` that has been begun.
pub fn describe_channel(
    args: &Args,
    chosen: Channel,
    mailbox: Option<&Mailbox>,
    asker: &mut Asker,
    draft: &mut Draft,
) -> Result<()> {
    if let Some(kind) = chosen.to_possible_value() {
        draft.set_text("kind", kind.get_name());
    }
    match chosen {
        Channel::Email => {
            let sender = mailbox.and_then(|mailbox| Some((mailbox, mailbox.smtp.as_ref()?)));
            let (mailbox, smtp) =
                sender.ok_or_else(|| ConfigError("--channel email needs a mailbox with --smtp".into()))?;
            asker.explain("If this mailbox's login stops working, so does this channel. Add a second one later.");
            let question = Question { text: "The address to tell", flag: ("to", args.to.as_deref()), default: None };
            draft.set_text("to", &asker.ask(question, mailbox::address)?);
            smtp.iter().for_each(|(key, value)| draft.set(key, value));
            if mailbox.oauth.is_some() {
                draft.set_text("login", &mailbox.source);
            } else {
                draft.set_text("username", &mailbox.username);
                draft.refer("password", PASSWORD);
            }
        }
        Channel::Slack => {
            asker.explain("Make an app at https://api.slack.com/apps, turn on Incoming Webhooks, and add one.");
            draft.set_secret(asker, ("url", "SLACK_WEBHOOK_URL", "The webhook's URL"), url)?;
        }
        Channel::Discord => {
            asker.explain("In the channel's settings, under Integrations, make a webhook.");
            draft.set_secret(asker, ("url", "DISCORD_WEBHOOK_URL", "The webhook's URL"), url)?;
        }
        Channel::Webhook => draft.set_secret(asker, ("url", "WEBHOOK_URL", "The URL to post to"), url)?,
        Channel::Telegram => {
            asker.explain("@BotFather makes a bot and gives its token. Add the bot to the chat.");
            let token = |text: &str| bot_id(text).map(drop).ok_or_else(|| "a token looks like 123456:ABC…".to_owned());
            draft.set_secret(asker, ("token", "TELEGRAM_BOT_TOKEN", "The bot's token"), token)?;
            let question =
                Question { text: "The chat's id", flag: ("chat-id", args.chat_id.as_deref()), default: None };
            draft.set_text("chat_id", &asker.ask(question, |text| text.parse::<Addressee>().and(anything(text)))?);
        }
        Channel::None => {}
    }
    Ok(())
}
