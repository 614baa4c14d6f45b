//! Signing in on another device (RFC 8628).

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Grant;
use super::endpoint::{self, Refusal, seconds, string};
use crate::config::oauth::Login;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::text::one_line;
use crate::evidence::receipt::Receipts;

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:device_code";
const SLOWER: Duration = Duration::from_secs(5);

/// `show` is given the page to open and the code to type there.
pub async fn sign_in(login: &Login, url: &url::Url, show: impl FnOnce(&str, &str)) -> Result<Grant, Failure> {
    let offer = endpoint::post(login, url, &[("scope", &login.scopes.join(" "))], &Receipts::default()).await;
    let offer = offer.map_err(|refusal| refusal.failure(login))?;
    let [Some(device_code), Some(user_code), Some(page)] =
        ["device_code", "user_code", "verification_uri"].map(|name| string(&offer, name))
    else {
        return Err(Failure::transient("the sign-in service's answer holds no device code"));
    };
    show(&one_line(page, 300), &one_line(user_code, 40));

    let span = |name, usual| Duration::from_secs(seconds(&offer, name).unwrap_or(usual).max(1).into());
    let (deadline, mut interval) = (Instant::now() + span("expires_in", 900), span("interval", 5));
    while Instant::now() + interval < deadline {
        sleep(interval).await;
        match endpoint::redeem(login, &[("grant_type", GRANT_TYPE), ("device_code", device_code)]).await {
            Ok(grant) => return Ok(grant),
            Err(Refusal::Said { code, .. }) if code == "authorization_pending" => {}
            Err(Refusal::Said { code, .. }) if code == "slow_down" => interval += SLOWER,
            Err(Refusal::Failed(failure)) if failure.kind == FailureKind::Transient => {
                tracing::warn!("{failure}");
                interval += SLOWER;
            }
            Err(refusal) => return Err(refusal.failure(login)),
        }
    }
    Err(Failure::blocked(format!("the code ran out before it was used; run {} again", super::fix(login))))
}
