//! `send`: the client of `POST /event`. With no daemon it stores the event itself.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Map, Value};

use super::output::Output;
use super::{Exit, inspect};
use crate::config::http::Address;
use crate::config::{Config, ConfigError};
use crate::connector::net::http::{Http, request};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::message::EventType;
use crate::domain::text::one_line;
use crate::evidence::receipt::Receipts;
use crate::http::{EventAnswer, Key, NewEvent};
use crate::installation::{self, Postroom};

/// The daemon waits 30 seconds for an outcome.
const DAEMON: Http = Http { service: "postroom", timeout: Duration::from_secs(45), max_response_bytes: 4 << 20 };
const MAX_LINE_CHARS: usize = 400;

#[derive(clap::Args)]
pub struct Args {
    /// The event's content
    text: String,
    /// Such as web_message, im_message or system_alert
    #[arg(long, value_name = "T", default_value = "web_message", value_parser = event_type)]
    event_type: EventType,
    /// A JSON object to keep with the event
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    metadata: Option<Map<String, Value>>,
    /// An event that repeats an id is not stored again
    #[arg(long, value_name = "ID", value_parser = |text: &str| Key::new(text.into()))]
    event_id: Option<Key>,
    #[command(flatten)]
    address: Address,
}

/// Unlike `FromStr`, serde lists the types when it meets another.
fn event_type(text: &str) -> serde_json::Result<EventType> {
    serde_json::from_value(text.into())
}

pub async fn run(args: Args, mut config: Config, out: Output) -> Result<Exit> {
    let Args { text, event_type, metadata, event_id, address } = args;
    let event = NewEvent { event_type, content: text, metadata, event_id };
    address.apply(&mut config.http)?;
    let target = reachable(config.http.listen)?;
    let database = installation::database(&config).await?;
    // While this installation's daemon is down, whatever has its port must not be given the token.
    let down = database.exists() && database.try_lock().await?.is_some();
    let has_token = config.http.operator_token(&config.data_dir).is_some();
    let named = address != Address::default();
    if (named || has_token && !down)
        && let Some(answer) = post(&event, target, &config).await?
    {
        return print(&answer, out);
    }

    config.agent.check_choice(event.agent()).map_err(|problem| ConfigError(format!("--metadata: {problem}")))?;
    inspect::refuse_wrong_folder(&config).await?;
    let lock = database.try_lock().await?;
    let Postroom { store, config, .. } = Postroom::open(config, database, lock.as_ref()).await?;
    drop(lock);
    let id = event.store(&store, &config, true).await?;
    let answer = EventAnswer::read(&id, &store, &config, true).await?;
    store.close().await;
    let folder = config.data_dir.display();
    out.say(format!("No daemon answers, so the event is queued in {folder} for the daemon or the next run."))?;
    print(&serde_json::to_value(answer)?, out)
}

/// The token travels unencrypted, so it must stay on this machine.
fn reachable(mut listen: SocketAddr) -> Result<SocketAddr, ConfigError> {
    if listen.ip().is_unspecified() {
        listen.set_ip(if listen.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    // Only an address of this machine can be bound.
    if listen.ip().is_loopback() || UdpSocket::bind((listen.ip(), 0)).is_ok() {
        return Ok(listen);
    }
    Err(ConfigError(format!(
        "{} is not this machine, and the token would travel unencrypted; use a tunnel",
        listen.ip()
    )))
}

/// None when nothing listens there, so the event cannot have arrived.
async fn post(event: &NewEvent, target: SocketAddr, config: &Config) -> Result<Option<Value>> {
    let mut call = request(Method::POST, format!("http://{target}/event").parse()?)?.json(event);
    if let Some(token) = config.http.operator_token(&config.data_dir) {
        call = call.bearer_auth(token.reveal().await?.expose_secret());
    }
    let response = match DAEMON.send("POST /event", call, &Receipts::default()).await {
        Err(failure) if failure.kind == FailureKind::Transient => return Ok(None),
        sent => sent.context("the event may or may not be stored; with --event-id it is safe to send again")?,
    };
    let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    match response.status {
        StatusCode::OK | StatusCode::ACCEPTED if answer.get("event_id").is_some() => Ok(Some(answer)),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            bail!(Failure::blocked(format!("{target} refused the token; set POSTROOM_TOKEN to the daemon's")))
        }
        status => match words(&answer, "/error") {
            Some(error) => bail!("{target} answered {status}: {error}"),
            None => bail!("{target} answered {status}, and is not Postroom; name the daemon's port with --port"),
        },
    }
}

fn print(answer: &Value, out: Output) -> Result<Exit> {
    out.print(answer, describe)?;
    Ok(if answer.get("success") == Some(&Value::Bool(true)) { Exit::Done } else { Exit::Failed })
}

fn describe(answer: &Value) -> String {
    let list = |pointer| answer.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
    let fields =
        |value, pointers: &[&str]| pointers.iter().filter_map(|at| words(value, at)).collect::<Vec<_>>().join("  ");
    let mut lines = vec![fields(answer, &["/event_id", "/result/state", "/result/label", "/result/error"])];
    lines.extend(list("/result/reasons").map(|reason| fields(reason, &[""])));
    lines
        .extend(list("/result/actions").map(|action| fields(action, &["/id", "/kind", "/channel", "/state", "/note"])));
    if answer.pointer("/result/model_ran") == Some(&Value::Bool(true)) {
        lines.push(fields(
            answer,
            &["/result/run_id", "/result/run_state", "/result/final_answer", "/result/agent_note"],
        ));
    }
    lines.join("\n  ")
}

fn words(value: &Value, pointer: &str) -> Option<String> {
    Some(one_line(value.pointer(pointer)?.as_str()?, MAX_LINE_CHARS))
}
