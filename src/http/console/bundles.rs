//! Bundles: listing, verifying, reading and downloading them.

use std::io::{self, Seek};
use std::path::Path;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use chrono::{Days, NaiveDate, Utc};
use maud::html;
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use super::Routes;
use super::page::{self, Result, pill};
use crate::domain::text::count;
use crate::evidence::manifest::Status;
use crate::evidence::period::{self, Period};
use crate::evidence::review::{self, Listed};
use crate::evidence::series::Series;
use crate::evidence::{folder, report, wording};
use crate::http::App;
use crate::http::api::bundles::{find, name, trusted, verification, with_folders};
use crate::http::error::Error;
use crate::http::extract::{Named, Query};

const PER_PAGE: usize = 24;
/// How far back a review goes unless another day is chosen.
const PERIOD_DAYS: u64 = 31;
/// The report carries a policy of its own, which allows just its style.
const REPORT_POLICY: &str =
    "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/bundles", get(list))
        .route("/console/bundles/period", get(review_period))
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
        Ok((folders.into_iter().rev().take(PER_PAGE).map(review::listed).collect::<Vec<_>>(), more))
    })
    .await?;
    let today = Utc::now().date_naive();
    let content = html! {
        p.note { "A bundle is a signed record of what was done. It holds nothing private, so you can hand it to a reviewer." }
        p.note { "This list checks each bundle's signature and files. Verify also checks its chain and its status." }
        @if bundles.is_empty() { (page::empty("None is sealed yet. The daemon seals one at an interval, and when it stops.")) } @else {
            form.fields action="/console/bundles/period" {
                label { "From" input type="date" name="from" value=(today - Days::new(PERIOD_DAYS)) required; }
                label { "To" input type="date" name="to" value=(today) required; }
                button.primary { "Review this period" }
            }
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
                            p.note {
                                @if let Some(messages) = bundle.messages { (count(messages, "message")) " · " }
                                @if let Some(damage) = &bundle.damaged { (damage) " · " }
                                code { (bundle.id) }
                            }
                        }
                        div.side {
                            @if bundle.damaged.is_none() { a href={ (path) "/report" } { "Report" } }
                            a href={ (path) "/verify" } { "Verify" }
                            @if bundle.damaged.is_none() { a href={ (path) "/download" } { "Download" } }
                        }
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
        review.ok_or_else(damaged)
    })
    .await?;
    Ok(([(CONTENT_SECURITY_POLICY, REPORT_POLICY)], Html(report::page(&review).into_string())).into_response())
}

/// The first and the last day, in UTC, whose bundles are reviewed.
#[derive(Deserialize)]
struct Span {
    from: Option<NaiveDate>,
    to: Option<NaiveDate>,
}

async fn review_period(State(app): State<Arc<App>>, Query(Span { from, to }): Query<Span>) -> Result<Response> {
    let (parent, trusted) = (app.config.bundles_dir(), trusted(&app)?);
    let to = to.unwrap_or_else(|| Utc::now().date_naive());
    let from = from.or(to.checked_sub_days(Days::new(PERIOD_DAYS))).unwrap_or(to);
    let page = with_folders(&app, move |folders| {
        let series = if folders.is_empty() { Series::default() } else { Series::find(&parent)? }.within(from..=to);
        if series.sealed.is_empty() {
            return Err(Error::NotFound("sealed bundle in that period"));
        }
        Ok(period::page::render(&Period::of(series, &trusted, &|_, _| {})))
    })
    .await?;
    Ok(([(CONTENT_SECURITY_POLICY, REPORT_POLICY)], Html(page.into_string())).into_response())
}

async fn download(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Response> {
    let (scratch, file_name) = (app.config.data_dir.clone(), wording::id(&id));
    let file = with_folders(&app, move |folders| match review::listed(find(folders, &id)?) {
        Listed { damaged: None, bundle, .. } => Ok(archive(&bundle, &scratch)?),
        _ => Err(damaged()),
    })
    .await?;
    let disposition = format!("attachment; filename=\"{file_name}.tar\"");
    let body = Body::from_stream(ReaderStream::new(tokio::fs::File::from_std(file)));
    Ok(([(CONTENT_TYPE, "application/x-tar".into()), (CONTENT_DISPOSITION, disposition)], body).into_response())
}

fn damaged() -> Error {
    Error::Conflict("the bundle is damaged; verify it to see how".into())
}

fn archive(bundle: &Path, scratch: &Path) -> anyhow::Result<std::fs::File> {
    let mut archive = tar::Builder::new(io::BufWriter::new(tempfile::tempfile_in(scratch)?));
    let checkpoint = Some(folder::CHECKPOINT).filter(|name| bundle.join(name).exists());
    for file_name in
        folder::CONTENTS.into_iter().chain([folder::MANIFEST, folder::SIGNATURE, folder::SUMS]).chain(checkpoint)
    {
        let mut file = folder::open(bundle, file_name)?.into_inner();
        archive.append_file(Path::new(&name(bundle)).join(file_name), &mut file)?;
    }
    let mut file = archive.into_inner()?.into_inner()?;
    file.rewind()?;
    Ok(file)
}
