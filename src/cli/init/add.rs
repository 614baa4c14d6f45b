//! `init --add`: one more mailbox or person in a file that exists.

use std::path::Path;

use anyhow::{Result, bail};
use clap::ValueEnum;
use strum::VariantNames;

use super::Args;
use super::ask::{Asker, Question};
use super::draft::{Draft, quoted};
use super::extras::{self, Channel};
use super::mailbox::{self, Mailbox, anything};
use crate::config::edit::{Editor, Entry};
use crate::config::secret::Secret;
use crate::config::{self, Config, ConfigError, dotenv, unknown};
use crate::domain::action::{Destination, Mode};
use crate::domain::person::OWNER;
use crate::domain::policy::Job;

const SHARED: &str = "shared";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Addition {
    /// A mailbox, and its person if they are new
    Mailbox,
    /// A person with no mailbox here, who uses the console or answers in a chat
    Person,
}

/// The file as it was before the first question, so that a second round of answers adds nothing twice.
pub struct Existing {
    editor: Editor,
    config: Config,
    /// Those that the file names or `.env` holds.
    variables: Vec<String>,
}

/// What the answers come to.
pub struct Added {
    pub editor: Editor,
    pub mailbox: Option<Mailbox>,
    /// What the operator must know of the result.
    pub notes: Vec<String>,
}

impl Existing {
    pub fn read(file: &Path, folder: &Path) -> Result<Self> {
        if !file.exists() {
            bail!(ConfigError(format!("there is no {} to add to; run `postroom init` first", file.display())));
        }
        let config = Config::parse(&config::read_text(file)?, Some(file), folder)?;
        let named = config.secrets.iter().filter_map(|it| if let Secret::Env(name) = it { Some(name) } else { None });
        let variables = named.cloned().chain(dotenv::read(folder)?.into_iter().map(|it| it.name)).collect();
        Ok(Self { editor: Editor::open(file)?, config, variables })
    }

    pub fn acts(&self) -> bool {
        self.config.mode == Mode::Act
    }

    pub fn add(&self, args: &Args, asker: &mut Asker, draft: &mut Draft) -> Result<Added> {
        let what = match args.add.flatten().or(args.id.as_ref().map(|_| Addition::Person)) {
            Some(what) => what,
            None => asker.choose("Add: what?", Addition::value_variants(), Some(Addition::Mailbox))?,
        };
        let mut round = Round { existing: self, args, asker, draft, lines: Vec::new(), notes: Vec::new() };
        let (mailbox, new_channel) = match what {
            Addition::Mailbox => round.mailbox().map(|(mailbox, channel)| (Some(mailbox), channel))?,
            Addition::Person => (None, round.person_alone()?),
        };
        round.settle_earlier_sources(new_channel)?;

        let mut editor = self.editor.clone();
        editor.append(&round.draft.text)?;
        for (entry, key, value) in round.lines {
            editor.set(entry, key, &value)?;
        }
        Ok(Added { editor, mailbox, notes: round.notes })
    }

    /// `KIM_`, so that a new secret never takes the place of another mailbox's.
    fn prefix(&self, name: &str) -> String {
        let upper = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
        let start = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "MAIL_" };
        let is_taken = |stem: &str| self.variables.iter().any(|variable| variable.starts_with(&format!("{stem}_")));
        unused(&format!("{start}{}", name.chars().map(upper).collect::<String>()), is_taken) + "_"
    }

    /// The table of a person who is there or, for any other id, of the one who is being added.
    fn entry_of(&self, id: &str) -> Entry {
        let people = &self.config.people;
        let at = people.iter().position(|person| person.id == id).unwrap_or(people.len());
        if id == OWNER { Entry::Table("owner") } else { Entry::InList("person", at) }
    }

    /// Whether channels hear of a person's mailbox or, with no `person`, of the team's, with no line on the source.
    fn is_heard(&self, person: Option<&str>) -> bool {
        match person {
            Some(id) => self.config.person(id).is_some_and(|person| !person.channels.is_empty()),
            None => self.config.has_team_channel(),
        }
    }
}

/// For whom a channel has been added: a person, by their id, or the team.
type NewChannel = Option<Option<String>>;

/// One pass through the questions.
struct Round<'a> {
    existing: &'a Existing,
    args: &'a Args,
    asker: &'a mut Asker,
    draft: &'a mut Draft,
    /// Keys to set once the new tables are in the file, each with its value as TOML.
    lines: Vec<(Entry, &'static str, String)>,
    notes: Vec<String>,
}

impl Round<'_> {
    fn mailbox(&mut self) -> Result<(Mailbox, NewChannel)> {
        let (existing, args, config) = (self.existing, self.args, &self.existing.config);
        let mut mailbox = mailbox::identify(args, self.asker)?;
        let local_part = mailbox.source.clone();
        mailbox.source = unused(&local_part, |name| config.source_names().contains(&name));

        let known = config.everybody().find(|person| person.has_address(&mailbox.address));
        let likely = known.map_or(local_part.as_str(), |person| &person.id);
        self.asker.explain(&format!(
            "A personal mailbox is answered in its person's name, and only they see its mail. A shared one is the \
             team's.\nThe people so far: {}. Any other id adds a person.",
            config.person_ids().join(", ")
        ));
        let question = Question {
            text: "Whose mailbox is it? A person's id, or `shared`",
            flag: ("owner", args.owner.as_deref().or(args.shared.then_some(SHARED))),
            default: self.asker.asks.then_some(likely),
        };
        let person = self.asker.ask(question, whose)?;
        if let Some(id) = person.as_deref().filter(|id| config.person(id).is_none()) {
            // With no question to go back to, a mistyped id must not make a person.
            if !self.asker.asks && args.name.is_none() {
                let problem = unknown::name("person", id, &config.person_ids());
                bail!(ConfigError(format!("--owner: {problem}; to add that person, give --name too")));
            }
            self.person(id, Some(&mailbox.address))?;
        }

        let usual = Job::defaults(person.is_none());
        let default = usual.iter().map(Job::to_string).collect::<Vec<_>>().join(", ");
        self.asker.explain(
            "meetings drafts replies to invitations; complaints escalates them; archive moves promotions away;\n\
             unanswered tells you of mail that nobody has answered in time.",
        );
        let question = Question { text: "Its jobs", flag: ("jobs", args.jobs.as_deref()), default: Some(&default) };
        let jobs = self.asker.ask(question, |text| names("job", &text.to_lowercase(), Job::VARIANTS))?;

        let mut keys = vec![ownership(person.as_deref()), ("jobs", list(&jobs))];
        if existing.acts() {
            keys.push(("mode", "\"shadow\"   # remove this line to let it act".into()));
        }
        self.draft.prefix = existing.prefix(&mailbox.source);
        mailbox::connect(args, &mut mailbox, ("Added by `postroom init --add`.", keys), self.asker, self.draft)?;

        let has_calendar = |id: &str| config.calendars.iter().any(|calendar| calendar.owner == id);
        let meets = jobs.contains(&Job::Meetings.to_string());
        if args.names_a_calendar() || meets && person.as_deref().is_some_and(|id| !has_calendar(id)) {
            extras::calendar(args, &mailbox, Some(person.as_deref().unwrap_or(OWNER)), self.asker, self.draft)?;
        }
        let channel = self.audience(&mailbox, person)?;
        Ok((mailbox, channel))
    }

    /// Sees to it that somebody hears of the new mailbox, or that the operator has said that nobody is to.
    fn audience(&mut self, mailbox: &Mailbox, person: Option<String>) -> Result<NewChannel> {
        let (args, channels) = (self.args, self.existing.config.channel_names());
        if args.notify.is_none() {
            let is_heard = self.existing.is_heard(person.as_deref());
            if (args.names_a_channel() || !is_heard) && self.channel(Some(mailbox), person.as_deref())? {
                return Ok(Some(person));
            }
            if is_heard || channels.is_empty() {
                return Ok(None);
            }
        }
        let text = format!("Which of the channels {} may see its mail? Their names, or `none`", channels.join(", "));
        let question = Question { text: &text, flag: ("notify", args.notify.as_deref()), default: None };
        let chosen = self.asker.ask(question, |text| names("channel", text, &channels))?;
        self.lines.push((Entry::InList("source", self.existing.config.sources.len()), "notify", list(&chosen)));
        Ok(None)
    }

    /// Offers a new channel, as a person's own or the team's. Returns whether one was added.
    fn channel(&mut self, mailbox: Option<&Mailbox>, person: Option<&str>) -> Result<bool> {
        let config = &self.existing.config;
        let text = match person {
            Some(id) => format!("Channel: a new one that only `{id}` reads, for their complaints and approvals?"),
            None => "Channel: a new one for the team's complaints and alerts?".into(),
        };
        let chosen = extras::choose_channel(self.args, &text, mailbox, self.asker)?;
        let Some(kind) = chosen.to_possible_value().filter(|_| chosen != Channel::None) else { return Ok(false) };
        let wanted = format!("{}-{}", person.unwrap_or("team"), kind.get_name());
        let name = unused(&wanted, |name| config.channel_names().contains(&name));
        self.draft
            .table(if person.is_some() { "A person's own channel." } else { "The team's channel." }, "[[notify]]");
        self.draft.set_text("name", &name);
        extras::describe_channel(self.args, chosen, mailbox, self.asker, self.draft)?;
        if let Some(id) = person {
            let mut own = config.person(id).map(|person| person.channels.clone()).unwrap_or_default();
            own.push(name);
            self.lines.push((self.existing.entry_of(id), "notify", list(&own)));
        }
        Ok(true)
    }

    fn person_alone(&mut self) -> Result<NewChannel> {
        let (args, config) = (self.args, &self.existing.config);
        let question =
            Question { text: "A short id for them, such as kim", flag: ("id", args.id.as_deref()), default: None };
        let id = self.asker.ask(question, |text| {
            let id = whose(text)?.filter(|id| config.person(id).is_none());
            id.ok_or_else(|| format!("the id `{text}` is taken; choose another"))
        })?;
        let flag = ("address", args.address.as_deref());
        let read = |text: &str| if text.is_empty() { Ok(None) } else { mailbox::address(text).map(Some) };
        let address = self.asker.ask(Question { text: "Their address (optional)", flag, default: Some("") }, read)?;
        self.person(&id, address.as_deref())?;
        Ok(self.channel(None, Some(&id))?.then_some(Some(id)))
    }

    fn person(&mut self, id: &str, address: Option<&str>) -> Result<()> {
        let (args, usual_zone) = (self.args, self.existing.config.owner.timezone.name());
        let (text, flag) = ("Their name, which signs their replies (optional)", ("name", args.name.as_deref()));
        let name = self.asker.ask(Question { text, flag, default: Some("") }, anything)?;
        let flag = ("timezone", args.timezone.as_deref());
        let zone = self.asker.ask(Question { text: "Time zone", flag, default: Some(usual_zone) }, mailbox::zone)?;

        self.draft.table("They log in to the console and the API with this token.", "[[person]]");
        self.draft.set_text("id", id);
        if !name.is_empty() {
            self.draft.set_text("name", &name);
        }
        if let Some(address) = address {
            self.draft.set("addresses", list(&[address.to_owned()]));
        }
        if zone != usual_zone {
            self.draft.set_text("timezone", zone);
        }
        if args.viewer {
            self.draft.set_text("role", "viewer");
        }
        self.draft.prefix = self.existing.prefix(id);
        let variable = self.draft.refer("token", "TOKEN");
        self.notes.push(format!("`{id}` logs in with {variable}, which is in .env. Give it to them in private."));
        self.draft.secrets.entry(variable).or_insert_with(|| hex::encode(rand::random::<[u8; 32]>()));
        Ok(())
    }

    /// A lone mailbox needs no owner, but beside another it does, and a new person's token would open it. Each earlier
    /// source also keeps its channels, unless it is the team's or its person has channels of their own.
    fn settle_earlier_sources(&mut self, new_channel: NewChannel) -> Result<()> {
        let config = &self.existing.config;
        for (at, source) in config.sources.iter().enumerate() {
            let (name, entry) = (&source.name, Entry::InList("source", at));
            let keys = config.policies.get(name).cloned().unwrap_or_default();
            let mut person = keys.owner.clone().filter(|_| keys.is_personal());
            if source.config.is_mailbox() && keys.owner.is_none() && !keys.shared {
                let text = format!("And whose is the mailbox `{name}`, which was there before? An id, or `shared`");
                let flag = ("first-owner", self.args.first_owner.as_deref());
                person = self.asker.ask(Question { text: &text, flag, default: Some(OWNER) }, |text| {
                    let person = whose(text)?;
                    unknown::check("person", &person, &config.person_ids()).map(|()| person)
                })?;
                let (key, value) = ownership(person.as_deref());
                self.notes.push(format!("The source `{name}` now says `{key} = {value}`."));
                self.lines.push((entry, key, value));
            }
            let audience: Vec<_> = (config.audience(name).into_iter())
                .filter_map(|to| if let Destination::Channel(name) = to { Some(name) } else { None })
                .collect();
            let is_heard = self.existing.is_heard(person.as_deref());
            let has_channels = !config.channels.is_empty() || new_channel.is_some();
            let gets_the_new_one = audience.is_empty() && new_channel.as_ref() == Some(&person);
            if keys.notify.is_none() && has_channels && !is_heard && !gets_the_new_one {
                let value = list(&audience);
                self.notes.push(format!("The source `{name}` keeps the channels that it had: `notify = {value}`."));
                self.lines.push((entry, "notify", value));
            }
        }
        Ok(())
    }
}

/// A person's id, or none for the team.
fn whose(text: &str) -> Result<Option<String>, String> {
    match text {
        _ if text.eq_ignore_ascii_case(SHARED) => Ok(None),
        _ if !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-_.@".contains(c)) => {
            Ok(Some(text.into()))
        }
        _ => Err("an id is one word, such as kim".into()),
    }
}

fn ownership(person: Option<&str>) -> (&'static str, String) {
    person.map_or((SHARED, "true".into()), |id| ("owner", quoted(id)))
}

/// Names with commas between them, or `none`.
fn names(what: &str, text: &str, valid: &[&str]) -> Result<Vec<String>, String> {
    let parts = text.split(',').map(str::trim);
    // A name may hold a space, so spaces divide only what is no name as it stands.
    let words =
        parts.flat_map(|part| if valid.contains(&part) { vec![part] } else { part.split_whitespace().collect() });
    let chosen: Vec<_> = words.filter(|word| *word != "none" || valid.contains(word)).map(str::to_owned).collect();
    unknown::check(what, &chosen, valid).map(|()| chosen)
}

fn list(values: &[String]) -> String {
    toml::Value::from(values.to_vec()).to_string()
}

/// `wanted`, with a number if it needs one.
fn unused(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..u32::MAX).map(|number| format!("{wanted}{number}"));
    std::iter::once(wanted.to_owned()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}
