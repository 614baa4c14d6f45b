//! The `email` channel.

use async_trait::async_trait;
use chrono::Utc;
use lettre::message::Mailbox;

use super::net::smtp::Smtp;
use super::{Channel, Checks};
use crate::action::Notification;
use crate::config::ConfigError;
use crate::config::notify::EmailConfig;
use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::id::ActionId;
use crate::mail::notice::{self, Parties};
use crate::owner::Owner;

pub struct Email {
    smtp: Smtp,
    parties: Parties,
}

impl Email {
    pub fn new(name: &str, config: &EmailConfig, owner: &Owner) -> Result<Self, ConfigError> {
        let missing = |key| ConfigError(format!("the channel `{name}` needs `{key}`, since `[owner]` has no address"));
        let parse = |text: &String| text.parse::<Mailbox>().ok();
        let own = owner.addresses.first().and_then(parse);
        let mut to: Vec<_> = config.addressing.to.iter().filter_map(parse).collect();
        if to.is_empty() {
            to.push(own.clone().ok_or_else(|| missing("to"))?);
        }
        let from = config.addressing.from.iter().chain(&config.smtp.username).find_map(parse).or(own);
        Ok(Self {
            smtp: Smtp::new(config.smtp.clone()),
            parties: Parties { from: from.ok_or_else(|| missing("from"))?, to },
        })
    }
}

#[async_trait]
impl Channel for Email {
    async fn deliver(
        &self,
        action: &ActionId,
        notification: &Notification,
        receipts: &Receipts,
    ) -> Result<(), Failure> {
        let mail = notice::compose(action, notification, &self.parties, Utc::now())?;
        self.smtp.send(mail.envelope(), &mail.formatted(), receipts).await
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("login");
        self.smtp.check(&checks.receipts()).await?;
        checks.pass("the SMTP server lets Postroom in; only a real mail can prove that it accepts the sender");
        Ok(())
    }
}
