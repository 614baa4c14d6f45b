//! `/api/bundles`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::page::Limit;
use crate::evidence::review::{self, Listed, Review};
use crate::evidence::verify::{self, Trusted, Verification};
use crate::http::error::{Error, Problem, Result};
use crate::http::extract::{Named, Query};
use crate::http::{App, Routes};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_bundles)).routes(routes!(get_bundle)).routes(routes!(verify_bundle))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AfterBundle {
    /// The `next` of the page before.
    #[serde(default)]
    after: String,
}

#[derive(Serialize, ToSchema)]
struct BundlePage {
    items: Vec<Listed>,
    /// The `after` of the next page; null on the last.
    next: Option<String>,
}

/// List the bundles by id
#[utoipa::path(get, path = "/api/bundles", tag = "bundles", params(AfterBundle, Limit),
    responses((status = 200, description = "A page of bundles", body = BundlePage)),
)]
async fn list_bundles(
    State(app): State<Arc<App>>,
    Query(AfterBundle { after }): Query<AfterBundle>,
    Query(limit): Query<Limit>,
) -> Result<Json<BundlePage>> {
    with_folders(&app, move |mut folders| {
        folders.retain(|folder| name(folder) > after);
        folders.sort_by_cached_key(|folder| name(folder));
        folders.truncate(limit.to_read());
        let next = limit.cut(&mut folders).map(|folder| name(folder));
        Ok(BundlePage { items: folders.into_iter().map(review::listed).collect(), next })
    })
    .await
    .map(Json)
}

/// Read a bundle's status, checks, counts and stories
#[utoipa::path(get, path = "/api/bundles/{id}", tag = "bundles", params(("id" = String, Path)), responses(
    (status = 200, description = "The review, with the fields of summary.json", body = Review),
    (status = 409, description = "It is too damaged to read", body = Problem),
))]
async fn get_bundle(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Json<Review>> {
    let damaged = |_| Error::Conflict("the bundle is too damaged to read; verify it to see why".into());
    with_folders(&app, move |folders| review::show(&find(folders, &id)?).map_err(damaged)).await.map(Json)
}

/// Check a bundle's files, chain and status, and that this installation signed it
#[utoipa::path(get, path = "/api/bundles/{id}/verify", tag = "bundles", params(("id" = String, Path)),
    responses((status = 200, description = "Whether it is `valid`, and if not why", body = Verification)),
)]
async fn verify_bundle(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Json<Verification>> {
    verification(&app, id).await.map(Json)
}

pub(in crate::http) async fn verification(app: &App, id: String) -> Result<Verification> {
    let trusted = trusted(app)?;
    with_folders(app, move |folders| Ok(verify::verify(&find(folders, &id)?, &trusted))).await
}

/// This installation's own keys.
pub(in crate::http) fn trusted(app: &App) -> Result<Trusted> {
    Ok(Trusted::own(app.store.keys().public_pem(), &app.config.data_dir)?)
}

/// Reading a bundle hashes its files, which would hold up other requests.
pub(in crate::http) async fn with_folders<T: Send + 'static>(
    app: &App,
    work: impl FnOnce(Vec<PathBuf>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let parent = app.config.bundles_dir();
    let working = tokio::task::spawn_blocking(move || work(review::folders(&parent)?));
    working.await.context("cannot read the bundles")?
}

/// An id is compared with the names that are there and never joined to a path, so it cannot lead outside.
pub fn find(folders: Vec<PathBuf>, id: &str) -> Result<PathBuf> {
    folders.into_iter().find(|folder| name(folder) == id).ok_or(Error::NotFound("bundle"))
}

pub fn name(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
