//! A request's parts as types. What does not fit is refused with the field's name.

use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use tokio::sync::Semaphore;
use utoipa::IntoParams;

use super::access::Caller;
use super::body;
use super::error::{Error, Result};

const MAX_BODY_BYTES: usize = 1 << 20;
/// Apart from the hooks' budget, which strangers can use up.
static BUDGET: Semaphore = Semaphore::const_new(64 * MAX_BODY_BYTES);
const MAX_FORM_BYTES: usize = 64 << 10;
/// Apart again, so that no scoped token can stop the console.
static FORM_BUDGET: Semaphore = Semaphore::const_new(64 * MAX_FORM_BYTES);
/// For the login's form, which anybody may post.
static LOGIN_BUDGET: Semaphore = Semaphore::const_new(64 * MAX_FORM_BYTES);

/// A JSON object, whatever the Content-Type says, since `curl -d` says another. No body is an empty object.
pub struct Object<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Object<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let (bytes, _memory) = body::read(request.into_body(), MAX_BODY_BYTES, &BUDGET).await?;
        let mut json = serde_json::Deserializer::from_slice(match bytes.trim_ascii() {
            [] => b"{}",
            object @ [b'{', ..] => object,
            // Serde would read a struct from an array as well.
            _ => return Err(Error::malformed("the body must be a JSON object")),
        });
        let value = serde_path_to_error::deserialize(&mut json).map_err(misfit)?;
        json.end().map_err(Error::malformed)?;
        Ok(Self(value))
    }
}

/// A form's fields.
pub struct Form<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Form<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let budget = if request.extensions().get::<Caller>().is_some() { &FORM_BUDGET } else { &LOGIN_BUDGET };
        let (bytes, _memory) = body::read(request.into_body(), MAX_FORM_BYTES, budget).await?;
        let pairs = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(&bytes));
        serde_path_to_error::deserialize(pairs).map(Self).map_err(misfit)
    }
}

/// The query string.
pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map(Self).map_err(misfit)
    }
}

fn misfit<E: Display>(error: serde_path_to_error::Error<E>) -> Error {
    let (path, problem) = (error.path().to_string(), error.inner().to_string());
    // A field that is missing has no path, and only serde's message names it.
    match problem.strip_prefix("missing field `").and_then(|rest| rest.split_once('`')) {
        Some((field, _)) => Error::field(field, "it is missing"),
        None if matches!(path.as_str(), "." | "?") => Error::malformed(problem),
        None => Error::field(&path, problem),
    }
}

/// The one parameter of a path. What cannot be an id names nothing.
pub struct Named<T>(pub T);

impl<S: Send + Sync, T: FromStr> FromRequestParts<S> for Named<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let text = Path::<String>::from_request_parts(parts, state).await.ok();
        text.and_then(|text| text.parse().ok()).map(Self).ok_or(Error::NotFound("id"))
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Idempotency {
    /// A request that repeats a key is not done again, and gets the first one's outcome.
    #[param(rename = "Idempotency-Key", nullable = false, max_length = 200)]
    pub key: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Idempotency {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let header = parts.headers.get("idempotency-key").filter(|value| !value.is_empty());
        // As Latin-1, so that keys that differ in any byte stay different.
        let key = header.map(|value| Key::new(value.as_bytes().iter().map(|&byte| char::from(byte)).collect()));
        Ok(Self { key: key.transpose().map_err(|e| Error::field("Idempotency-Key", e))?.map(|key| key.0) })
    }
}

/// From one to `MAX` characters.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Text<const MAX: usize>(pub String);

/// An id or a name of the caller's choosing.
pub type Key = Text<200>;
/// What a person will read.
pub type Words = Text<4000>;

impl<const MAX: usize> Text<MAX> {
    pub fn new(text: String) -> Result<Self, String> {
        if (1..=MAX).contains(&text.chars().count()) {
            Ok(Self(text))
        } else {
            Err(format!("expected 1 to {MAX} characters"))
        }
    }
}

impl<'de, const MAX: usize> Deserialize<'de> for Text<MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// From one to `MAX`.
#[derive(Debug, Clone, Copy)]
pub struct Count<const MAX: u64>(pub u64);

/// Up to a year.
pub type Seconds = Count<31_536_000>;

impl<'de, const MAX: u64> Deserialize<'de> for Count<MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // To JSON Schema, 5.0 is an integer too.
        let count = f64::deserialize(deserializer)?;
        if count.fract() == 0.0 && (1..=MAX).contains(&(count as u64)) {
            Ok(Self(count as u64))
        } else {
            Err(D::Error::custom(format!("expected 1 to {MAX}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use axum::body::Body;

    use super::*;

    type Fields = Form<HashMap<String, String>>;

    #[tokio::test]
    async fn strangers_forms_leave_room_for_the_operators() {
        let _held = LOGIN_BUDGET.try_acquire_many(LOGIN_BUDGET.available_permits() as u32).unwrap();
        let [strangers, mut operators] = [(); 2].map(|()| Request::new(Body::from("text=Hello")));
        operators.extensions_mut().insert(Caller::Operator);
        assert!(matches!(Fields::from_request(strangers, &()).await, Err(Error::Busy)));
        assert!(Fields::from_request(operators, &()).await.is_ok());
    }
}
