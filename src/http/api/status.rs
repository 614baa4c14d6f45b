//! `/api/status`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use chrono::Utc;
use utoipa_axum::routes;

use crate::action::Mode;
use crate::http::error::Result;
use crate::http::{App, Routes};
use crate::store::{ActionView, Overview};

const MAX_TROUBLES: usize = 100;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_status))
}

#[derive(serde::Serialize, utoipa::ToSchema)]
struct DaemonStatus {
    mode: Mode,
    #[serde(flatten)]
    overview: Overview,
    /// The oldest actions whose last attempt failed.
    troubles: Vec<ActionView>,
}

/// Read each source's health and what is waiting
#[utoipa::path(get, path = "/api/status", tag = "status",
    responses((status = 200, description = "The status", body = DaemonStatus)),
)]
async fn get_status(State(app): State<Arc<App>>) -> Result<Json<DaemonStatus>> {
    let overview = app.store.overview(&app.config.source_names(), Utc::now()).await?;
    Ok(Json(DaemonStatus {
        mode: app.config.mode,
        overview,
        troubles: app.store.troubled_actions(MAX_TROUBLES).await?,
    }))
}
