//! The `email` channel.

use async_trait::async_trait;
use chrono::Utc;

use super::net::smtp::Smtp;
use super::{Channel, Checks};
use crate::config::ConfigError;
use crate::config::notify::EmailConfig;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::notification::Notification;
use crate::domain::person::Person;
use crate::evidence::receipt::Receipts;
use crate::mail::notice::{Notice, Parties};

pub struct Email {
    smtp: Smtp,
    parties: Parties,
}

impl Email {
    pub fn new(name: &str, config: &EmailConfig, owner: &Person) -> Result<Self, ConfigError> {
        let parties = config.addressing.parties(name, config.smtp.username.as_ref(), owner)?;
        Ok(Self { smtp: Smtp::new(config.smtp.clone()), parties })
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
        let mail = Notice::new(notification, &self.parties)?.compose(action, Utc::now())?;
        self.smtp.send(mail.envelope(), &mail.formatted(), receipts).await
    }

    async fn preflight(&self, checks: &mut Checks) -> Result<(), Failure> {
        checks.begin("login");
        self.smtp.check(&checks.receipts()).await?;
        checks.pass("the SMTP server lets Postroom in; only a real mail can prove that it accepts the sender");
        Ok(())
    }
}
