//! WebDAV calls: the credential, redirects, and the hosts that may see either.

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::xml::{self, Resource};
use crate::config::calendar::CalDavConfig;
use crate::connector::net::{self, http::Http};
use crate::connector::oauth;
use crate::domain::failure::{Failure, FailureKind};
use crate::evidence::receipt::Receipts;

const MAX_REDIRECTS: usize = 5;

pub struct Client<'a> {
    pub config: &'a CalDavConfig,
    pub http: Http,
    /// The configured URL.
    pub start: Url,
    pub receipts: &'a Receipts,
}

/// The resources, and the URL that their hrefs are relative to.
pub struct Listing {
    pub url: Url,
    pub resources: Vec<Resource>,
}

impl Client<'_> {
    pub async fn describe(&self, url: &Url) -> Result<Listing, Failure> {
        self.call("PROPFIND {url}", "0", url, xml::PROPFIND).await
    }

    pub async fn list(&self, url: &Url) -> Result<Listing, Failure> {
        self.call("PROPFIND {url}", "1", url, xml::PROPFIND).await
    }

    pub async fn report(&self, url: &Url, query: &str) -> Result<Listing, Failure> {
        self.call("REPORT {url}", "1", url, query).await
    }

    /// Every request gets its credential here, and nowhere else.
    async fn authenticate(
        &self,
        request: RequestBuilder,
        token: Option<&SecretString>,
    ) -> Result<RequestBuilder, Failure> {
        if let Some(token) = token {
            return Ok(request.bearer_auth(token.expose_secret()));
        }
        let Some(username) = &self.config.username else { return Ok(request) };
        let password = match &self.config.password {
            Some(password) => Some(net::credential(password, self.http.service, self.receipts).await?),
            None => None,
        };
        Ok(request.basic_auth(username, password.as_ref().map(ExposeSecret::expose_secret)))
    }

    async fn call(&self, route: &'static str, depth: &str, url: &Url, body: &str) -> Result<Listing, Failure> {
        let Some(login) = &self.config.oauth_login else { return self.follow(route, depth, url, body, None).await };
        let attempt = |token: SecretString| self.follow(route, depth, url, body, Some(token));
        oauth::with_token(login, self.receipts, attempt).await
    }

    async fn follow(
        &self,
        route: &'static str,
        depth: &str,
        url: &Url,
        body: &str,
        token: Option<SecretString>,
    ) -> Result<Listing, Failure> {
        let method = Method::from_bytes(route.split(' ').next().unwrap_or_default().as_bytes())
            .map_err(|error| Failure::permanent(error.to_string()))?;
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = net::http::request(method.clone(), url.clone())?
                .header("Depth", depth)
                .header(CONTENT_TYPE, "application/xml; charset=utf-8")
                .body(body.to_owned());
            let sent = self.http.send(route, self.authenticate(request, token.as_ref()).await?, self.receipts).await;
            // These methods only read, so no answer leaves nothing in doubt.
            let response = sent.map_err(|failure| match failure.kind {
                FailureKind::Unknown => Failure { kind: FailureKind::Transient, ..failure },
                _ => failure,
            })?;
            match (response.status, response.header(LOCATION)) {
                (status, Some(location)) if status.is_redirection() => url = self.resolve(&url, location)?,
                (StatusCode::MULTI_STATUS, _) => {
                    let resources = xml::multistatus(&response.body).ok_or_else(not_caldav)?;
                    return Ok(Listing { url, resources });
                }
                (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) if let Some(login) = &self.config.oauth_login => {
                    return Err(Failure::blocked(format!(
                        "the CalDAV server refused the sign-in; enable the CalDAV API for your OAuth client, and run {}",
                        oauth::fix(login)
                    )));
                }
                (StatusCode::UNAUTHORIZED, _) => {
                    return Err(Failure::blocked(
                        "the CalDAV server refused the login; check `username` and `password` (many need an app password)",
                    ));
                }
                (StatusCode::PAYLOAD_TOO_LARGE, _) => return Err(super::too_large()),
                (status, _) if status.is_success() || matches!(status.as_u16(), 405 | 501) => return Err(not_caldav()),
                _ => return Err(response.failure("the CalDAV server")),
            }
        }
        Err(Failure::transient("the CalDAV server redirects in a loop; check `url`"))
    }

    /// Where an href or a redirect leads, if the credential may go there.
    pub fn resolve(&self, base: &Url, href: &str) -> Result<Url, Failure> {
        let url = base.join(href).map_err(|_| not_caldav())?;
        // A token opens the mailbox too, and Google's calendar shares its domain with strangers' pages.
        let anywhere = self.config.oauth_login.is_none();
        if is_same_site(&self.start, &url) && (anywhere || url.origin() == self.start.origin()) {
            return Ok(url);
        }
        let origin = url.origin().ascii_serialization();
        Err(Failure::permanent(format!(
            "the CalDAV server points to {origin}, which is not sent the password; if you trust it, put it in `url`"
        )))
    }
}

fn not_caldav() -> Failure {
    Failure::transient("the server's answer is not CalDAV and may be a login page; check `url`")
}

/// Providers keep calendars on other hosts of their domain: caldav.icloud.com names p42-caldav.icloud.com.
fn is_same_site(start: &Url, url: &Url) -> bool {
    let in_domain = start.domain().zip(url.domain()).is_some_and(|(own, other)| {
        // In example.co.uk the parent is a registry's, and such names have a short first label.
        let is_private = |parent: &&str| parent.split_once('.').is_some_and(|(name, _)| name.len() > 3);
        let site = own.split_once('.').map(|(_, parent)| parent).filter(is_private).unwrap_or(own);
        other.strip_suffix(site).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    });
    url.origin() == start.origin() || (url.scheme() == "https" && in_domain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_credential_stays_in_the_configured_domain_and_encrypted() {
        let same = |start: &str, url: &str| is_same_site(&start.parse().unwrap(), &url.parse().unwrap());
        assert!(same("https://dav.example.com", "https://p42-dav.example.com:443/1/"));
        assert!(same("https://example.com", "https://dav.example.com/"));
        assert!(same("http://127.0.0.1:5232", "http://127.0.0.1:5232/sam/"));
        assert!(!same("https://dav.example.com", "http://dav.example.com/"));
        assert!(!same("https://dav.example.com", "https://notexample.com/"));
        assert!(!same("https://example.com", "https://other.com/"));
        assert!(!same("https://example.co.uk", "https://other.co.uk/"));
        assert!(!same("http://127.0.0.1:5232", "http://127.0.0.1:5233/"));
    }
}
