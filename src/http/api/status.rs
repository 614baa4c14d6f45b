//! `/api/status`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use chrono::Utc;
use utoipa_axum::routes;

use crate::config::Config;
use crate::domain::action::Mode;
use crate::http::error::Result;
use crate::http::{App, Routes};
use crate::store::{ActionView, Overview, Store};

const MAX_TROUBLES: usize = 100;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_status))
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct DaemonStatus {
    pub mode: Mode,
    #[serde(flatten)]
    pub overview: Overview,
    /// The oldest actions whose last attempt failed.
    pub troubles: Vec<ActionView>,
}

impl DaemonStatus {
    pub async fn read(store: &Store, mode: Mode, config: &Config, max_troubles: usize) -> anyhow::Result<Self> {
        let overview = store.full_overview(config, Utc::now()).await?;
        Ok(Self { mode, overview, troubles: store.troubled_actions(max_troubles).await? })
    }
}

/// Read each source's health and what is waiting
#[utoipa::path(get, path = "/api/status", tag = "status",
    responses((status = 200, description = "The status", body = DaemonStatus)),
)]
async fn get_status(State(app): State<Arc<App>>) -> Result<Json<DaemonStatus>> {
    Ok(Json(DaemonStatus::read(&app.store, app.config.mode, &app.config, MAX_TROUBLES).await?))
}
