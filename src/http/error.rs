//! The one place where an error becomes an answer. What the caller cannot mend goes to the log instead.

use std::fmt::Display;

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::text::one_line;

/// A parser's message may quote what it was sent.
const MAX_CHARS: usize = 400;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    Malformed {
        field: Option<String>,
        problem: String,
    },
    Unauthenticated,
    OutOfScope,
    /// A viewer has asked for a change.
    ReadOnly,
    /// A form that was not sent from the console's own pages.
    Forged,
    /// What there is none of.
    NotFound(&'static str),
    WrongMethod,
    TooSlow,
    /// Why it cannot be done in the present state.
    Conflict(String),
    TooLarge {
        limit: usize,
    },
    /// The bodies in flight have used up their memory.
    Busy,
    Unavailable(anyhow::Error),
}

/// An error's words, kept with its response so that a browser can be shown them as a page.
#[derive(Clone)]
pub struct Explained(pub String);

/// The body of every error.
#[derive(Serialize, ToSchema)]
pub struct Problem {
    error: String,
    /// The field, parameter or header that is malformed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    field: Option<String>,
}

impl Error {
    pub fn field(field: &str, problem: impl Display) -> Self {
        Self::Malformed { field: Some(one_line(field, MAX_CHARS)), problem: format!("{field}: {problem}") }
    }

    pub fn malformed(problem: impl Display) -> Self {
        Self::Malformed { field: None, problem: problem.to_string() }
    }

    pub fn explain(self) -> (StatusCode, String) {
        let (status, text) = match self {
            Self::Malformed { problem, .. } => (StatusCode::BAD_REQUEST, problem),
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, "the token or signature is missing or wrong".into()),
            Self::OutOfScope => (StatusCode::FORBIDDEN, "this token's scope does not allow that".into()),
            Self::ReadOnly => (StatusCode::FORBIDDEN, "a viewer can change nothing; ask a responder".into()),
            Self::Forged => (StatusCode::FORBIDDEN, "this request did not come from the console".into()),
            Self::NotFound(what) => (StatusCode::NOT_FOUND, format!("there is no such {what}")),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "this path takes another method; see /docs".into()),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time".into()),
            Self::Conflict(reason) => (StatusCode::CONFLICT, reason),
            Self::TooLarge { limit } => (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {limit} bytes")),
            Self::Busy => (StatusCode::SERVICE_UNAVAILABLE, "too much is arriving at once; try again".into()),
            Self::Unavailable(error) => {
                tracing::error!("cannot serve a request: {error:#}");
                (StatusCode::SERVICE_UNAVAILABLE, "Postroom cannot do that now, and its log says why; try again".into())
            }
        };
        (status, one_line(&text, MAX_CHARS))
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(error)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let field = if let Self::Malformed { field, .. } = &self { field.clone() } else { None };
        let (status, error) = self.explain();
        let mut response =
            (status, Extension(Explained(error.clone())), Json(Problem { error, field })).into_response();
        response.headers_mut().extend(match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from_static("5"))),
            _ => None,
        });
        response
    }
}
