//! The connectors that the configuration names.

use std::sync::Arc;

use super::{Calendar, Channel, Source};
use super::{
    caldav, discord, email, files, github, graph, ics, imap, llm, maildir, sendgrid, slack, telegram, unipile, webhook,
};
use crate::config::calendar::CalendarConfig;
use crate::config::notify::ChannelConfig;
use crate::config::source::SourceConfig;
use crate::config::{Config, ConfigError};
use crate::domain::failure::Failure;
use crate::domain::id::AccountId;
use crate::domain::person::{OWNER, Person};
use crate::evidence::entry::{Component, Role};
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::meeting::calendar::{Busy, Span};

/// A connector with its place in the configuration.
pub struct Configured<T: ?Sized> {
    pub name: String,
    pub component: Component,
    /// For a calendar, the id of its person.
    pub owner: Option<String>,
    pub connector: Arc<T>,
}

impl<T: ?Sized> Configured<T> {
    fn new(name: &str, role: Role, kind: &'static str, position: u32, connector: Arc<T>) -> Self {
        Self { name: name.into(), component: Component { role, kind: kind.into(), position }, owner: None, connector }
    }
}

/// Building these opens no connection and reads no secret.
pub struct Connectors {
    pub sources: Vec<Configured<dyn Source>>,
    pub calendars: Vec<Configured<dyn Calendar>>,
    pub channels: Vec<Configured<dyn Channel>>,
    pub llm: Option<llm::Llm>,
}

impl Connectors {
    pub fn new(config: &Config, keys: &Arc<Keys>) -> Result<Self, ConfigError> {
        config.llm.iter().filter_map(|llm| llm.fallback_notice()).for_each(|notice| tracing::warn!("{notice}"));
        let llm = config.llm.as_ref().map(llm::Llm::new);
        let mut all = Self { sources: Vec::new(), calendars: Vec::new(), channels: Vec::new(), llm };
        for (position, entry) in (1..).zip(&config.sources) {
            let source: Arc<dyn Source> = match &entry.config {
                SourceConfig::Imap(imap) => Arc::new(imap::Imap::new(imap, &config.policy(&entry.name).person, keys)),
                SourceConfig::GitHub(github) => Arc::new(github::GitHub::new(github, keys)),
                SourceConfig::Files(files) => Arc::new(files::Files::new(files, config, keys)),
                SourceConfig::Maildir(maildir) => Arc::new(maildir::Maildir::new(maildir, keys)),
                SourceConfig::Unipile(unipile) => Arc::new(unipile::Unipile::new(unipile, keys)),
                SourceConfig::Graph(graph) => Arc::new(graph::Graph::new(graph, keys)?),
                SourceConfig::Slack(slack) => Arc::new(slack::Slack::new(slack, keys)?),
                SourceConfig::Telegram(bot) => Arc::new(telegram::Telegram::new(bot, keys)),
            };
            all.sources.push(Configured::new(&entry.name, Role::Source, (&entry.config).into(), position, source));
        }
        for (position, entry) in (1..).zip(&config.calendars) {
            let calendar: Arc<dyn Calendar> = match &entry.config {
                CalendarConfig::CalDav(server) => Arc::new(caldav::CalDav::new(server)),
                CalendarConfig::Ics(ics) => Arc::new(ics::Ics::new(ics)),
                CalendarConfig::Graph(own) => Arc::new(graph::Graph::new(own.resolve()?, keys)?),
                CalendarConfig::Unipile(own) => Arc::new(unipile::Unipile::new(&own.resolve(&config.sources)?, keys)),
            };
            let calendar = Configured::new(&entry.name, Role::Calendar, (&entry.config).into(), position, calendar);
            all.calendars.push(Configured { owner: Some(entry.owner.clone()), ..calendar });
        }
        for (position, entry) in (1..).zip(&config.channels) {
            let channel: Arc<dyn Channel> = match &entry.config {
                ChannelConfig::Discord(discord) => Arc::new(discord::Discord::new(discord)),
                ChannelConfig::SendGrid(api) => Arc::new(sendgrid::SendGrid::new(&entry.name, api, &config.owner)?),
                ChannelConfig::Webhook(webhook) => Arc::new(webhook::Webhook::new(webhook)),
                ChannelConfig::Slack(slack) => Arc::new(slack::SlackChannel::new(slack, &config.sources)?),
                ChannelConfig::Email(email) => Arc::new(email::Email::new(&entry.name, email, &config.owner)?),
                ChannelConfig::Telegram(bot) => Arc::new(telegram::TelegramChannel::new(bot, &config.sources)),
            };
            all.channels.push(Configured::new(&entry.name, Role::Channel, (&entry.config).into(), position, channel));
        }
        Ok(all)
    }

    pub fn calendars_of(&self, person: &Person) -> impl Iterator<Item = &Configured<dyn Calendar>> {
        self.calendars.iter().filter(|calendar| calendar.owner.as_ref() == Some(&person.id))
    }

    /// The busy times in all of a person's calendars or, with none configured, in the source's own.
    pub async fn busy(
        &self,
        source: Option<&Configured<dyn Source>>,
        window: Span,
        owner: &Person,
        receipts: &Receipts,
    ) -> Result<Vec<Busy>, Failure> {
        if self.calendars_of(owner).next().is_none() {
            let own = source.and_then(|source| source.connector.clone().calendar());
            let own = own.ok_or_else(|| {
                Failure::permanent(match owner.id.as_str() {
                    OWNER => "no calendar is configured; add a [[calendar]]".into(),
                    id => format!("no calendar is configured for `{id}`; add a [[calendar]] with `owner = \"{id}\"`"),
                })
            })?;
            return own.busy(window, owner, receipts).await;
        }
        let mut busy = Vec::new();
        for calendar in self.calendars_of(owner) {
            busy.extend(calendar.connector.busy(window, owner, receipts).await?);
        }
        Ok(busy)
    }

    /// The source that reads `account` now, whatever it was called when the message came.
    pub async fn source_of(
        &self,
        account: &AccountId,
        receipts: &Receipts,
    ) -> Result<&Configured<dyn Source>, Failure> {
        let mut failure = Failure::permanent("no source reads this account any more; add it again, then retry");
        for source in &self.sources {
            match source.connector.account(receipts).await {
                Ok(found) if found == *account => return Ok(source),
                Ok(_) => {}
                Err(unresolved) => failure = unresolved,
            }
        }
        Err(failure)
    }
}

/// Whether a new sign-in's access token opens this source's mailbox.
pub async fn try_token(source: &SourceConfig, token: secrecy::SecretString) -> Result<(), Failure> {
    match source {
        SourceConfig::Imap(config) => imap::try_token(config, token).await,
        SourceConfig::Graph(config) => graph::try_token(config, token).await,
        _ => Err(Failure::blocked("this source does not sign in by OAuth")),
    }
}
