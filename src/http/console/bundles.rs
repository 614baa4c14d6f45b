//! Bundles: listing, verifying, reading and downloading them.

use std::io::{self, Seek};
use std::path::Path;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use maud::html;
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use super::Routes;
use super::page::{self, Result, pill};
use crate::evidence::manifest::Status;
use crate::evidence::{folder, report, review, wording};
use crate::http::App;
use crate::http::api::bundles::{find, name, verification, with_folders};
use crate::http::error::Error;
use crate::http::extract::{Named, Query};
use crate::text::count;

const PER_PAGE: usize = 24;
/// The report carries a policy of its own, which allows just its style.
const REPORT_POLICY: &str =
    "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/bundles", get(list))
        .route("/console/bundles/{id}/verify", get(check))
        .route("/console/bundles/{id}/report", get(read))
        .route("/console/bundles/{id}/download", get(download))
}

#[derive(Deserialize)]
struct Older {
    before: Option<String>,
}

async fn list(State(app): State<Arc<App>>, Query(Older { before }): Query<Older>) -> Result {
    let (bundles, more) = with_folders(&app, move |mut folders| {
        folders.retain(|folder| before.as_ref().is_none_or(|before| name(folder) < *before));
        folders.sort();
        let more = folders.len() > PER_PAGE;
        Ok((folders.into_iter().rev().take(PER_PAGE).map(review::claimed).collect::<Vec<_>>(), more))
    })
    .await?;
    let content = html! {
        p.note { "A bundle is a signed record of what was done. It holds nothing private, so you can hand it to a reviewer." }
        p.note { "This list repeats what each bundle says of itself. Only Verify checks that." }
        @if bundles.is_empty() { (page::empty("None is sealed yet. The daemon seals one at an interval, and when it stops.")) } @else {
            ul.card.rows {
                @for bundle in &bundles {
                    @let path = format!("/console/bundles/{}", bundle.id);
                    li {
                        div {
                            @if let Some(at) = bundle.created_at { b { (page::time(&app, at)) } " " }
                            @match bundle.status {
                                Some(status @ (Status::Failed | Status::Blocked)) => (pill("bad", status)),
                                Some(status) => (pill("plain", status)),
                                None => (pill("bad", "damaged")),
                            }
                            p.note { @if let Some(messages) = bundle.messages { (count(messages, "message")) " · " } code { (bundle.id) } }
                        }
                        div.side { a href={ (path) "/report" } { "Report" } a href={ (path) "/verify" } { "Verify" } a href={ (path) "/download" } { "Download" } }
                    }
                }
            }
        }
        @if let Some(last) = bundles.last().filter(|_| more) { p { a href={ "?before=" (last.id) } { "Older bundles" } } }
    };
    Ok(page::frame(&app, "Bundles", "Bundles", content))
}

async fn check(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result {
    let found = verification(&app, id).await?;
    let content = html! {
        @if found.valid {
            p.banner.good role="status" { b { "It verifies." } " Its files, signature and chain are intact, and its entries support its status." }
        } @else {
            p.banner.bad role="alert" { b { "It does not verify." } " Do not rely on it." }
        }
        pre.card { code { (found) } }
    };
    Ok(page::frame(&app, "Bundles", "Verification", content))
}

/// Worked out again from the ledger, so that no file in the folder becomes a page of the console.
async fn read(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Response> {
    let review = with_folders(&app, move |folders| {
        let review = review::show(&find(folders, &id)?).ok().filter(|review| review.problems.is_empty());
        review.ok_or_else(|| Error::Conflict("the bundle is damaged; verify it to see how".into()))
    })
    .await?;
    Ok(([(CONTENT_SECURITY_POLICY, REPORT_POLICY)], Html(report::page(&review).into_string())).into_response())
}

async fn download(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Response> {
    let (scratch, file_name) = (app.config.data_dir.clone(), wording::id(&id));
    let file = with_folders(&app, move |folders| Ok(archive(&find(folders, &id)?, &scratch)?)).await?;
    let disposition = format!("attachment; filename=\"{file_name}.tar\"");
    let body = Body::from_stream(ReaderStream::new(tokio::fs::File::from_std(file)));
    Ok(([(CONTENT_TYPE, "application/x-tar".into()), (CONTENT_DISPOSITION, disposition)], body).into_response())
}

fn archive(bundle: &Path, scratch: &Path) -> anyhow::Result<std::fs::File> {
    let mut archive = tar::Builder::new(io::BufWriter::new(tempfile::tempfile_in(scratch)?));
    for file_name in folder::CONTENTS.into_iter().chain([folder::MANIFEST, folder::SIGNATURE, folder::SUMS]) {
        let mut file = folder::open(bundle, file_name)?.into_inner();
        archive.append_file(Path::new(&name(bundle)).join(file_name), &mut file)?;
    }
    let mut file = archive.into_inner()?.into_inner()?;
    file.rewind()?;
    Ok(file)
}
