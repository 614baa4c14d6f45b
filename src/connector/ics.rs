//! A calendar in an ICS file or feed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use async_trait::async_trait;
use reqwest::header::LOCATION;
use reqwest::{Method, StatusCode};
use url::Url;

use super::Calendar;
use super::disk::Disk;
use super::net::http::{self, Http};
use super::net::silence::Silence;
use crate::calendar::{self, Busy, Span};
use crate::config::calendar::IcsConfig;
use crate::config::value::Period;
use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::owner::Owner;

const MAX_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 5;

pub struct Ics {
    config: IcsConfig,
    http: Http,
    disk: Disk,
    silence: Silence,
}

impl Ics {
    pub fn new(config: &IcsConfig) -> Self {
        let http =
            Http { service: "ics", timeout: Period::or_seconds(config.timeout, 15), max_response_bytes: MAX_BYTES };
        Self { config: config.clone(), disk: Disk::new(http.timeout), http, silence: Silence::default() }
    }

    async fn read_file(&self, path: &Path, receipts: &Receipts) -> Result<Vec<u8>, Failure> {
        let mut call = receipts.begin(self.http.service, "read file");
        let (file, mut bytes) = (path.to_owned(), Vec::new());
        let reading = move || File::open(file)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes);
        let read = self.disk.run(reading).await;
        call.answered(read.is_ok());
        match read {
            Ok(bytes) if bytes.len() > MAX_BYTES => Err(too_large()),
            Ok(bytes) => Ok(bytes),
            Err(e) => Err(Failure::transient(format!("cannot read {}: {e}; check `path`", path.display()))),
        }
    }

    async fn follow(&self, mut url: Url, receipts: &Receipts) -> Result<Vec<u8>, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.http.send("GET {url}", http::request(Method::GET, url.clone())?, receipts).await?;
            let next = response.header(LOCATION).and_then(|location| url.join(location).ok());
            match next.filter(|next| next.scheme() == "https" || next.origin() == url.origin()) {
                Some(next) if response.status.is_redirection() => url = next,
                _ if response.status == StatusCode::OK => return Ok(response.body),
                _ if response.status == StatusCode::PAYLOAD_TOO_LARGE => return Err(too_large()),
                _ => return Err(response.failure("the calendar's server")),
            }
        }
        Err(Failure::transient("the calendar's URL redirects in a loop; check `url`"))
    }
}

fn too_large() -> Failure {
    Failure::permanent(format!("the calendar is larger than {} MiB; publish fewer past events", MAX_BYTES >> 20))
}

#[async_trait]
impl Calendar for Ics {
    async fn busy(&self, window: Span, owner: &Owner, receipts: &Receipts) -> Result<Vec<Busy>, Failure> {
        let bytes = match (&self.config.path, &self.config.url) {
            (Some(path), _) => self.read_file(&path.0, receipts).await?,
            (_, Some(url)) => {
                let url = self.http.secret_url(url, self.config.allow_plaintext, receipts).await?;
                self.silence.unless_silent(self.http.timeout, self.follow(url, receipts)).await?
            }
            (None, None) => return Err(Failure::permanent("the calendar has neither `path` nor `url`")),
        };
        let owner = owner.clone();
        match tokio::task::spawn_blocking(move || calendar::busy(&bytes, window, &owner)).await {
            Ok(busy) => busy.map_err(|unreadable| Failure::transient(unreadable.to_string())),
            Err(_) => Err(Failure::transient("the calendar could not be parsed; export it again")),
        }
    }
}
