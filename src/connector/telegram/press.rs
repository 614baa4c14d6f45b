//! Presses on buttons, and the prompt that asks for a press's words.

use std::time::Duration;

use serde::de::IgnoredAny;
use teloxide::payloads::{AnswerCallbackQuerySetters, SendMessageSetters};
use teloxide::prelude::Requester;
use teloxide::types::{ChatId, ForceReply, MessageEntity, ReplyParameters, UserId};

use super::Telegram;
use super::api::Session;
use super::update::{Callback, Post, address};
use crate::connector::Intake;
use crate::domain::button::{Choice, Press, Pressed};
use crate::domain::failure::Failure;
use crate::domain::text;

/// A prompt's first word, which mentions the approver in a group.
const YOU: &str = "You";
const SEAL_BYTES: usize = 16;
/// Telegram allows 200, and may count a character as two.
const ANSWER_CHARS: usize = 100;
/// Telling a person what happened holds up the updates behind theirs.
const COURTESY: Duration = Duration::from_secs(5);

impl Telegram {
    pub(super) async fn press(&self, callback: Callback, intake: &Intake) -> Result<(), Failure> {
        let (session, user) = (self.courteous_session(intake).await?, callback.from.id);
        let approver = self.approves(user);
        let asks_text = Choice::parse(&callback.data).is_some_and(|choice| choice.button("").asks_text);
        let answer = if approver && asks_text {
            match self.ask(&session, &callback).await {
                Ok(()) => "Write your words as a reply to the bot's message.".to_owned(),
                Err(failure) => {
                    tracing::warn!("cannot ask an approver for the words: {failure}");
                    "The bot could not ask for your words. Start a chat with it, and press again.".to_owned()
                }
            }
        } else {
            let key = format!("telegram {} callback {}", session.id, callback.id);
            let token = callback.data.clone();
            let pressed = intake.press(Press { token, text: None, user: address(user), approver, key }).await?;
            tell_group(&session, &callback, &pressed).await;
            pressed.answer
        };
        let answer = session.bot.answer_callback_query(callback.id).text(text::one_line(&answer, ANSWER_CHARS));
        if let Err(refusal) = session.call::<_, IgnoredAny>(answer).await {
            tracing::info!("a press stands, but could not be answered: {}", Failure::from(refusal));
        }
        Ok(())
    }

    /// Takes `post` as the words of a press, if it is an approver's reply to a prompt.
    pub(super) async fn press_with_words(&self, bot: UserId, post: &Post, intake: &Intake) -> Result<bool, Failure> {
        let (chat, id) = (post.message.chat.id, post.message.id);
        let (Some(author), Some(token)) = (post.author(), self.prompted(bot, post)) else { return Ok(false) };
        if !self.approves(author.id) || !post.has_words {
            return Ok(false);
        }
        let session = self.courteous_session(intake).await?;
        let (text, key) = (Some(post.text.clone()), format!("telegram {bot} message {chat} {id}"));
        let press = Press { token: token.into(), text, user: address(author.id), approver: true, key };
        let answer = session.message(chat, &intake.press(press).await?.answer);
        if let Err(failure) = session.send(answer.reply_parameters(ReplyParameters::new(id))).await {
            tracing::info!("a press stands, but could not be answered: {failure}");
        }
        Ok(true)
    }

    fn approves(&self, user: UserId) -> bool {
        self.config.approvers.contains(&user.0)
    }

    async fn courteous_session(&self, intake: &Intake) -> Result<Session, Failure> {
        let mut session = self.api.session(&intake.receipts).await?;
        session.timeout = session.timeout.min(COURTESY);
        Ok(session)
    }

    async fn ask(&self, session: &Session, callback: &Callback) -> Result<(), Failure> {
        let user = callback.from.id;
        // Nobody can reply in a channel.
        let origin = callback.message.as_ref().filter(|origin| !origin.chat.is_channel());
        let chat = origin.map_or(user.into(), |origin| origin.chat.id);
        let mut prompt = session.message(chat, &self.prompt(session.id, chat, &callback.data));
        prompt.reply_parameters = origin.map(|origin| ReplyParameters::new(origin.id).allow_sending_without_reply());
        let prompt = if chat == ChatId::from(user) {
            prompt.reply_markup(ForceReply::new())
        } else {
            // Otherwise the next thing that any colleague typed would be a reply too.
            let mention = MessageEntity::text_mention_id(user, 0, YOU.len());
            prompt.entities([mention]).reply_markup(ForceReply::new().selective())
        };
        session.send(prompt).await.map(drop)
    }

    /// The bot also posts strangers' words, so a prompt ends in a seal that only this installation can make.
    fn prompt(&self, bot: UserId, chat: ChatId, token: &str) -> String {
        let seal = self.keys.hash("telegram prompt", format!("{bot} {chat} {token}"));
        let seal = text::cut(seal.as_str(), SEAL_BYTES);
        format!("{YOU} can answer now: reply to this message, and your words are sent as they are.\n\n{token} {seal}")
    }

    /// The token of the prompt that `post` replies to.
    fn prompted<'p>(&self, bot: UserId, post: &'p Post) -> Option<&'p str> {
        let (author, text) = post.parent.as_ref()?;
        let token = text.split_whitespace().nth_back(1)?;
        (*author == bot && *text == self.prompt(bot, post.message.chat.id, token)).then_some(token)
    }
}

/// Only the person who pressed sees a press's answer, and their colleagues need to know who has taken what.
async fn tell_group(session: &Session, callback: &Callback, pressed: &Pressed) {
    let is_news = pressed.changed && Choice::parse(&callback.data).is_some_and(|choice| choice.concerns_the_group());
    let Some(origin) = callback.message.as_ref().filter(|origin| is_news && !origin.chat.is_private()) else { return };
    let name = text::one_line(pressed.name.as_ref().unwrap_or(&callback.from.first_name), ANSWER_CHARS);
    let news = session.message(origin.chat.id, &super::channel::defuse(&format!("{name}: {}", pressed.answer)));
    let news = news.reply_parameters(ReplyParameters::new(origin.id).allow_sending_without_reply());
    if let Err(failure) = session.send(news).await {
        tracing::info!("a press stands, but the group could not be told: {failure}");
    }
}
