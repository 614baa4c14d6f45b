//! `GET /metrics`, in Prometheus's text format. The values come from the store, so every node gives the same.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use chrono::Utc;
use strum::VariantNames;
use utoipa_axum::routes;

use super::error::Result;
use super::{App, Routes};
use crate::domain::action::Mode;
use crate::domain::verdict::Label;
use crate::store::{Overview, PartHealth};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(get_metrics))
}

/// `samples` are the values of one `label`, which are our own words or names from the configuration.
fn family<'a>(name: &str, help: &str, label: &str, samples: impl IntoIterator<Item = (&'a str, u64)>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let line = |(key, value): (&str, u64)| match label {
        "" => format!("postroom_{name} {value}\n"),
        _ => format!("postroom_{name}{{{label}=\"{}\"}} {value}\n", key.replace('\\', "\\\\").replace('"', "\\\"")),
    };
    let lines: String = samples.into_iter().map(line).collect();
    format!("# HELP postroom_{name} {help}\n# TYPE postroom_{name} {kind}\n{lines}")
}

fn health(parts: &[PartHealth]) -> impl Iterator<Item = (&str, u64)> {
    parts.iter().map(|part| (part.name.as_str(), part.healthy.into()))
}

/// Read the metrics
///
/// A token of the `metrics` scope may call this.
#[utoipa::path(get, path = "/metrics", tag = "status",
    responses((status = 200, description = "Prometheus's text format", content_type = "text/plain", body = String)),
)]
async fn get_metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse> {
    let Overview { messages, actions, cases, approvals, sources, channels, calendars } =
        app.store.full_overview(&app.config, Utc::now()).await?;
    let totals = app.store.totals().await?;
    let total = |name: &&'static str| (*name, totals.get(*name).copied().unwrap_or(0));
    let synced = sources.iter().filter_map(|one| Some((one.name.as_str(), one.last_sync?.timestamp().cast_unsigned())));
    let healthy = sources.iter().map(|source| (source.name.as_str(), source.healthy.into()));
    let messages = [("queued", messages.queued), ("done", messages.done), ("quarantined", messages.quarantined)];
    let actions = [("ready", actions.ready), ("failed", actions.failed), ("unknown", actions.unknown)];
    let families = [
        family("build_info", "The running version.", "version", [(env!("CARGO_PKG_VERSION"), 1)]),
        family("shadow_mode", "1 while Postroom is not acting.", "", [("", (app.config.mode == Mode::Shadow).into())]),
        family("source_healthy", "1 while the source's syncs complete.", "source", healthy),
        family("source_last_sync_timestamp_seconds", "When a sync last completed.", "source", synced),
        family("channel_healthy", "1 while the channel takes notifications.", "channel", health(&channels)),
        family("calendar_healthy", "1 while the calendar can be read.", "calendar", health(&calendars)),
        family("messages", "Stored messages.", "state", messages),
        family("actions", "Actions that are not finished.", "state", actions),
        family(
            "cases",
            "Cases that are not resolved.",
            "state",
            [("open", cases.open), ("acknowledged", cases.acknowledged)],
        ),
        family("approvals_pending", "Requests that wait for an answer.", "", [("", approvals.pending)]),
        family("triaged_total", "Verdicts.", "label", Label::VARIANTS.iter().map(total)),
        family(
            "acted_total",
            "Messages archived, answered with a draft, or escalated.",
            "kind",
            ["archive", "draft", "escalate"].iter().map(total),
        ),
    ];
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], families.concat()))
}
