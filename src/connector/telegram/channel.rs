//! The `telegram` channel.

use std::sync::OnceLock;

use async_trait::async_trait;
use secrecy::ExposeSecret;
use teloxide::types::{ChatId, InlineKeyboardButton, InlineKeyboardMarkup, Recipient, UserId};

use super::MAX_TEXT_UNITS;
use super::api::Api;
use crate::config::Named;
use crate::config::secret::Secret;
use crate::config::source::SourceConfig;
use crate::config::telegram::{Addressee, TelegramChannelConfig, bot_id};
use crate::connector::{Channel, Checks};
use crate::domain::button::Button;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::notification::Notification;
use crate::domain::text::{cut_utf16, utf16_units};
use crate::evidence::receipt::Receipts;

const MAX_HEADLINE_UNITS: usize = 500;
const BUTTONS_IN_A_ROW: usize = 3;
const WORD_JOINER: char = '\u{2060}';

pub struct TelegramChannel {
    api: Api,
    chat: Recipient,
    /// The chat's id since it became a supergroup. Telegram tells it again after a restart.
    migrated: OnceLock<ChatId>,
    /// The tokens of the sources that have approvers.
    listeners: Vec<Secret>,
}

impl TelegramChannel {
    pub fn new(config: &TelegramChannelConfig, sources: &[Named<SourceConfig>]) -> Self {
        let listeners = sources.iter().filter_map(|source| match &source.config {
            SourceConfig::Telegram(source) if !source.reading.approvers.is_empty() => Some(source.bot.token.clone()),
            _ => None,
        });
        let chat = match &config.chat {
            Addressee::Id(id) => Recipient::Id(ChatId(*id)),
            Addressee::Name(name) => Recipient::ChannelUsername(name.clone()),
        };
        Self { api: Api::new(&config.bot), chat, migrated: OnceLock::new(), listeners: listeners.collect() }
    }

    /// A press goes to the bot that showed the button, so without a listener it would spin for ever.
    async fn hears_presses(&self, bot: UserId) -> bool {
        for token in &self.listeners {
            if token.reveal().await.is_ok_and(|token| bot_id(token.expose_secret()) == Some(bot.0)) {
                return true;
            }
        }
        false
    }
}

#[async_trait]
impl Channel for TelegramChannel {
    async fn deliver(&self, _: &ActionId, notification: &Notification, receipts: &Receipts) -> Result<(), Failure> {
        let session = self.api.session(receipts).await?;
        let chat = self.migrated.get().map_or_else(|| self.chat.clone(), |&id| id.into());
        let mut message = session.message(chat, &render(notification));
        if !notification.buttons.is_empty() && self.hears_presses(session.id).await {
            let key = |button: &Button| InlineKeyboardButton::callback(&button.label, &button.token);
            let rows = notification.buttons.chunks(BUTTONS_IN_A_ROW).map(|row| row.iter().map(key));
            message.reply_markup = Some(InlineKeyboardMarkup::new(rows).into());
        }
        if let Some(id) = session.send(message).await?
            && self.migrated.set(id).is_ok()
        {
            tracing::warn!("the Telegram group {} has the new id {id}; make that the `chat_id`", self.chat);
        }
        Ok(())
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        let session = self.api.check_token(checks).await?;
        checks.begin("chat");
        session.check_chat(self.chat.clone(), checks).await
    }
}

/// The summary gives way first, so that the lines which say what to do are kept.
fn render(notification: &Notification) -> String {
    let headline = cut_utf16(&defuse(&notification.headline()), MAX_HEADLINE_UNITS);
    let with =
        |summary| format!("{headline}\n\n{}", defuse(&Notification { summary, ..notification.clone() }.details()));
    let room = MAX_TEXT_UNITS.saturating_sub(utf16_units(&with(String::new())));
    cut_utf16(&with(cut_utf16(&defuse(&notification.summary), room)), MAX_TEXT_UNITS)
}

/// Telegram makes links of `@name` and `/command` even in plain text. An invisible character after the sign stops it.
///
/// Inside a word it makes none, so addresses and URLs stay as they are. Doing this twice changes no more.
pub(super) fn defuse(text: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut safe, mut before, mut chars) = (String::new(), ' ', text.chars().peekable());
    while let Some(c) = chars.next() {
        // Telegram drops some characters before it looks for links, which would join a sign to a name again.
        let leads = chars.peek().is_some_and(|&next| next != WORD_JOINER && !matches!(next, ' ' | '\n' | '/'));
        safe.push(c);
        if leads && !is_word(before) && (c == '@' || (c == '/' && before != '/')) {
            safe.push(WORD_JOINER);
        }
        before = c;
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::id::NotificationId;
    use crate::domain::notification::NotificationKind;

    #[test]
    fn names_and_commands_are_defused_and_addresses_are_not() {
        assert_eq!(defuse("@ada (/stop) 请@bob @\rcy").replace(WORD_JOINER, "|"), "@|ada (/|stop) 请@|bob @|\rcy");
        let plain = "ada@example.com https://t.me/c/42/5 and/or 1 / 2";
        assert_eq!(defuse(plain), plain);
        assert_eq!(defuse(&defuse("@ada")), defuse("@ada"));
    }

    #[test]
    fn five_thousand_characters_are_cut_and_the_last_lines_kept() {
        let (id, long) = (NotificationId::derive(&["long"]), "@a😀".repeat(5000));
        let text = render(&Notification::new(id, NotificationKind::Complaint, "desk", long.clone(), long));
        assert!((4090..=4096).contains(&text.encode_utf16().count()));
        assert!(text.ends_with("…\n\nSource: desk") && !text.contains("@a"));
    }
}
