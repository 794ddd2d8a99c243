//! A message as `dead list` and `tail` show it.

use std::time::{Duration, SystemTime};

use lapine::Message;
use serde::Serialize;
use serde_json::value::RawValue;

use super::input;
use crate::output::escape;

#[derive(Serialize)]
pub(super) struct Shown<'m> {
    exchange: &'m str,
    key: &'m str,
    id: Option<&'m str>,
    /// When its sender says that it was sent.
    sent_at: Option<String>,
    #[serde(flatten)]
    body: Body<'m>,
}

/// Each kind has a field of its own, so that a script can tell `"text"` from `text`.
#[derive(Serialize)]
enum Body<'m> {
    #[serde(rename = "body")]
    Json(Box<RawValue>),
    #[serde(rename = "body_text")]
    Text(&'m str),
    #[serde(rename = "body_hex")]
    Binary(String),
}

impl<'m> From<&'m Message> for Shown<'m> {
    fn from(message: &'m Message) -> Self {
        let body = match (one_line_json(&message.body), str::from_utf8(&message.body)) {
            (Some(json), _) => Body::Json(json),
            (None, Ok(text)) => Body::Text(text),
            (None, Err(_)) => {
                Body::Binary(message.body.iter().map(|byte| format!("{byte:02x}")).collect())
            }
        };
        let sent_at = message.properties.timestamp.map(Duration::from_secs);
        Self {
            exchange: &message.exchange,
            key: &message.key,
            id: message.properties.message_id.as_deref(),
            sent_at: sent_at.and_then(|since| time(SystemTime::UNIX_EPOCH.checked_add(since)?)),
            body,
        }
    }
}

/// In valid JSON, a raw line break or tab can only be space between tokens.
fn one_line_json(body: &[u8]) -> Option<Box<RawValue>> {
    let json = input::json(body).ok()?;
    let parts: Vec<&str> = json.get().split(['\n', '\r', '\t']).map(str::trim_ascii).collect();
    RawValue::from_string(parts.concat()).ok()
}

/// The body on one line, safe for a terminal.
pub(super) fn body(message: &Message) -> String {
    match (one_line_json(&message.body), str::from_utf8(&message.body)) {
        (Some(json), _) => escape(json.get()).into_owned(),
        (None, Ok(text)) => escape(text).into_owned(),
        (None, Err(_)) => message.body.escape_ascii().to_string(),
    }
}

/// A time in RFC 3339, unless it is beyond that, as a timestamp in milliseconds is.
pub(super) fn time(time: SystemTime) -> Option<String> {
    const YEAR_10000: u64 = 253_402_300_800;
    let is_printable = time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs() < YEAR_10000;
    is_printable.then(|| humantime::format_rfc3339_seconds(time).to_string())
}
