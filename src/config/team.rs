//! The people and the sources together: what must hold between them, and what follows from it.

use std::collections::HashMap;

use secrecy::ExposeSecret;

use super::policy::PolicyConfig;
use super::source::SourceConfig;
use super::{Config, ConfigError, unknown};
use crate::domain::action::Destination;
use crate::domain::person::{OWNER, Person, Role};

impl Config {
    /// `[owner]`, and then each `[[person]]`.
    pub fn everybody(&self) -> impl Iterator<Item = &Person> {
        std::iter::once(&self.owner).chain(&self.people)
    }

    pub fn person(&self, id: &str) -> Option<&Person> {
        self.everybody().find(|person| person.id == id)
    }

    pub fn person_ids(&self) -> Vec<&str> {
        self.everybody().map(|person| person.id.as_str()).collect()
    }

    /// `user` is as `slack:ID` or `telegram:ID`.
    pub fn person_in_chat(&self, user: &str) -> Option<&Person> {
        self.everybody().find(|person| person.chat_ids.iter().any(|id| id == user))
    }

    pub(super) fn link_team(mut self) -> Result<Self, ConfigError> {
        self.check_references().and_then(|()| self.check_owners()).map_err(ConfigError)?;
        self.add_logins();
        self.check_people_differ().and_then(|()| self.check_audiences()).map_err(ConfigError)?;
        self.check_github_accounts().and_then(|()| self.check_routed_agents()).map_err(ConfigError)?;
        self.add_approvers();
        Ok(self)
    }

    fn keys_of(&self) -> impl Iterator<Item = (&String, &SourceConfig, &PolicyConfig)> {
        self.sources.iter().filter_map(|source| Some((&source.name, &source.config, self.policies.get(&source.name)?)))
    }

    fn check_references(&self) -> Result<(), String> {
        let (people, channels) = (self.person_ids(), self.channel_names());
        for person in self.everybody() {
            unknown::check("channel", &person.channels, &channels)
                .map_err(|e| format!("person `{}`: {e}", person.id))?;
        }
        for (name, _, keys) in self.keys_of() {
            unknown::check("person", &keys.owner, &people)
                .and_then(|()| unknown::check("channel", keys.notify.iter().flatten(), &channels))
                .map_err(|e| format!("source `{name}`: {e}"))?;
        }
        for calendar in &self.calendars {
            unknown::check("person", [&calendar.owner], &people)
                .map_err(|e| format!("calendar `{}`: {e}", calendar.name))?;
        }
        for (number, rule) in (1..).zip(&self.rules.rules) {
            unknown::check("source", &rule.sources, &self.source_names()).map_err(|e| format!("rule {number}: {e}"))?;
        }
        Ok(())
    }

    /// Guessing whose a mailbox is would answer in the wrong name, or quote a private mail to the team.
    fn check_owners(&self) -> Result<(), String> {
        let mailboxes: Vec<_> = self.keys_of().filter(|(_, config, _)| config.is_mailbox()).collect();
        let unowned = mailboxes.iter().find(|(_, _, keys)| keys.owner.is_none() && !keys.shared);
        let Some((name, config, _)) = unowned.filter(|_| mailboxes.len() > 1) else { return Ok(()) };
        let by_login = config.address().and_then(|login| self.everybody().find(|person| person.has_address(login)));
        let likely = by_login.or_else(|| self.person(name));
        Err(format!(
            "there are several mailboxes, so source `{name}` must say whose it is. Add one of these lines to it:\n  \
             owner = \"{}\"  # a personal mailbox: the id of a [[person]], or \"{OWNER}\" for [owner]\n  \
             shared = true  # the team's",
            likely.map_or(OWNER, |person| &person.id)
        ))
    }

    /// The address that a person's mailbox logs in with is theirs too. A shared mailbox's is the team's, unless its
    /// person has no other.
    fn add_logins(&mut self) {
        let login = |(name, config, keys): (&String, &SourceConfig, &PolicyConfig)| {
            Some((keys.shared, self.person_of(name).id.clone(), config.address()?.to_owned()))
        };
        let mut logins: Vec<_> = self.keys_of().filter_map(login).collect();
        logins.sort_by_key(|(shared, ..)| *shared);
        for person in std::iter::once(&mut self.owner).chain(&mut self.people) {
            for (shared, id, address) in &logins {
                if *id == person.id && (!shared || person.addresses.is_empty()) {
                    person.add_address(address);
                }
            }
        }
    }

    fn check_people_differ(&self) -> Result<(), String> {
        let (ids, mut holders) = (self.person_ids(), HashMap::new());
        if let Some(id) = ids.iter().find(|id| ids.iter().filter(|other| other == id).count() > 1) {
            return Err(format!("two people have the id `{id}`; give each their own"));
        }
        for person in self.everybody() {
            let addresses = person.addresses.iter().map(|it| (it.to_lowercase(), format!("the address {it}")));
            let chat_ids = person.chat_ids.iter().map(|it| (it.clone(), format!("the chat id {it}")));
            // A token that a command gives is compared when the daemon starts.
            let token = self.tokens.get(&person.id).and_then(|token| token.at_hand());
            let token = token.map(|token| (format!("token {}", token.expose_secret()), "the same token".to_owned()));
            for (value, shown) in addresses.chain(chat_ids).chain(token) {
                if let Some(other) = holders.insert(value, &person.id).filter(|other| **other != person.id) {
                    return Err(format!(
                        "`{other}` and `{}` both have {shown}; it can be only one person's",
                        person.id
                    ));
                }
            }
        }
        Ok(())
    }

    /// Its complaints would reach only the log, while the operator believes that the channels hear of them.
    fn check_audiences(&self) -> Result<(), String> {
        let Some(channel) = self.channels.first() else { return Ok(()) };
        let unheard =
            self.keys_of().find(|(name, _, keys)| keys.notify.is_none() && self.audience(name) == [Destination::Log]);
        let Some((name, _, keys)) = unheard else { return Ok(()) };
        let place = match keys.is_personal() {
            true => format!("the source, or to the person `{}`", self.person_of(name).id),
            false => "the source".to_owned(),
        };
        Err(format!(
            "no channel would hear of source `{name}`. Add this line, with the right channel, to {place}:\n  \
             notify = [\"{}\"]\nIf only the log and the console are to show its messages, give the source `notify = []`",
            channel.name
        ))
    }

    /// A responder may press the buttons in a chat without being listed there again.
    fn add_approvers(&mut self) {
        let responders = self.everybody().filter(|person| person.role == Role::Responder);
        let ids: Vec<_> = responders.flat_map(|person| person.chat_ids.clone()).collect();
        let at = |service: &'static str| ids.iter().filter_map(move |id| id.strip_prefix(service));
        for source in &mut self.sources {
            match &mut source.config {
                SourceConfig::Slack(slack) => slack.approvers.extend(at("slack:").map(str::to_owned)),
                SourceConfig::Telegram(bot) => {
                    bot.reading.approvers.extend(at("telegram:").flat_map(str::parse::<u64>))
                }
                _ => {}
            }
        }
    }
}
