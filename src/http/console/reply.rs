//! The form with which a person answers a message.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use maud::{Markup, html};
use serde::Deserialize;

use super::page::{self, Result};
use super::visit::{self, Outcome};
use super::{Routes, actions};
use crate::domain::id::{self, MessageId};
use crate::domain::text::one_line;
use crate::http::App;
use crate::http::error::Error;
use crate::http::extract::{Form, Named};
use crate::installation::reply::{self, MAX_BYTES, Reply, Way};
use crate::store::MessageView;

pub fn routes() -> Routes {
    Routes::new().route("/console/messages/{id}/reply", post(send))
}

/// `saved` names the saved reply to start from.
pub async fn form(app: &App, message: &MessageView, saved: Option<&str>) -> Result<Markup> {
    if !visit::may_write() || !message.event_type.is_correspondence() {
        return Ok(html! {});
    }
    let (postroom, actor) = (app.postroom(), app.actor());
    let mail = match postroom.way_to_answer(message, &actor).await? {
        Ok(Way::Mail(mail)) => Some(mail),
        Ok(Way::Chat) => None,
        Err(why) => return Ok(html! { h2 #reply { "Reply" } p.card.note.sentence { (why) "." } }),
    };
    let text = saved.and_then(|name| postroom.saved_reply(name, message, &actor)).unwrap_or_default();
    let (can_send, can_draft) = mail.as_ref().map_or((true, false), |mail| (mail.can_send, mail.parent.is_some()));
    Ok(html! {
        h2 #reply { "Reply" }
        form.card.stack method="post" action={ (page::path_of(&message.id)) "/reply#reply" } {
            @if message.actions.iter().any(actions::may_have_gone) {
                p.banner.warn { "An earlier reply to this message may have arrived. Look before you send another." }
            }
            p.note {
                @if let Some(mail) = &mail {
                    "To " b { (one_line(&mail.reply.to.to_string(), 200)) } ", from " (mail.reply.from)
                } @else {
                    "To " b { (page::sender(message.name.as_deref(), message.from.as_deref())) } ", in the chat"
                }
            }
            @if !app.config.saved_replies.is_empty() {
                p.note.side {
                    "Start from"
                    @for name in app.config.saved_replies.keys() {
                        a href={ "?" (serde_urlencoded::to_string([("saved", name)]).unwrap_or_default()) "#reply" } { (name) }
                    }
                }
            }
            input type="hidden" name="key" value=(id::random());
            textarea name="text" rows="7" maxlength=(MAX_BYTES / 3) required dir="auto" aria-label="Reply" { (text) }
            div.side {
                @if can_send { button.primary { "Send" } }
                @if can_draft { button.primary[!can_send] name="draft" value="true" { "Save as a draft" } }
                @if !can_send { span.note { "This mailbox cannot send." } }
            }
        }
    })
}

#[derive(Deserialize)]
struct Fields {
    text: String,
    /// The same for each time that one form is sent.
    key: String,
    #[serde(default)]
    draft: bool,
}

async fn send(State(app): State<Arc<App>>, Named(id): Named<MessageId>, Form(form): Form<Fields>) -> Result<Outcome> {
    let message = app.store.message(&id).await?.ok_or(Error::NotFound("message"))?;
    let text = form.text.replace("\r\n", "\n");
    reply::check(&text).map_err(Error::malformed)?;
    // Other words in a form that the browser has kept are another reply.
    let key = format!("{} {text}", form.key);
    let reply = Reply { text: &text, as_draft: form.draft, key: &key, by: &app.actor() };
    let action = app.postroom().reply(&message, reply).await?.map_err(|why| Error::Conflict(why.into()))?;
    Ok(actions::outcome(&app, &[action], "The reply is stored.").await.or_to(page::path_of(&id)))
}
