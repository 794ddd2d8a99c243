//! What lapine adds to a message, and what it reads back.
//!
//! Messages in production queues carry these names, so a change here needs a migration.

use std::time::{Duration, SystemTime};

use lapine_topology::MAX_NAME_BYTES;
use lapine_topology::layout::DIRECT_EXCHANGE;

use crate::message::{HeaderValue, Headers, Message, Properties, entry_size};

/// The exchange that a copy's original was published to.
pub(crate) const EXCHANGE: &str = "lapine-exchange";
/// The routing key of a copy's original.
pub(crate) const KEY: &str = "lapine-key";
/// How many attempts have failed.
pub(crate) const ATTEMPT: &str = "lapine-attempt";
/// Why the last attempt failed, or why a responder did.
pub(crate) const ERROR: &str = "lapine-error";
/// When the last attempt failed, in RFC 3339.
pub(crate) const FAILED_AT: &str = "lapine-failed-at";
/// How many of the sender's headers a copy had no room for.
pub(crate) const TRIMMED: &str = "lapine-trimmed";
/// W3C trace context.
pub(crate) const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

/// The `type` of the message with which a migration proves a queue empty. Consumers ack and ignore it.
pub(crate) const SENTINEL_TYPE: &str = "lapine.sentinel";
/// Starts the consumer tag of every lapine service, which tells a migration that it will resubscribe.
pub(crate) const CONSUMER_TAG_PREFIX: &str = "lapine.";

pub(crate) const JSON: &str = "application/json";
const MAX_ERROR_BYTES: usize = 1024;
/// Properties must fit one frame of 128 KiB. This leaves room for the others, and the broker's `x-death`.
pub(crate) const MAX_HEADER_BYTES: usize = 120 * 1024;
/// The deepest that tables and arrays nest in a header.
pub(crate) const MAX_HEADER_DEPTH: usize = 32;

/// Where a message was first published, and how it has fared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Origin<'m> {
    pub(crate) exchange: &'m str,
    pub(crate) key: &'m str,
    pub(crate) failed_attempts: u32,
}

impl Message {
    /// Why a parked or retried message last failed.
    pub fn error(&self) -> Option<&str> {
        self.header(ERROR)?.as_str()
    }

    /// Looks through retries, parking and replays. Headers count only on `lapine.direct`, since
    /// anyone who may publish an event may set them.
    pub(crate) fn origin(&self) -> Origin<'_> {
        let as_delivered = Origin { exchange: &self.exchange, key: &self.key, failed_attempts: 0 };
        if self.exchange != DIRECT_EXCHANGE {
            return as_delivered;
        }
        let parked_by_broker = self.last_death().filter(|death| death.exchange != DIRECT_EXCHANGE);
        parked_by_broker.or_else(|| self.origin_in_headers()).unwrap_or(as_delivered)
    }

    fn origin_in_headers(&self) -> Option<Origin<'_>> {
        let attempts = self.header(ATTEMPT).and_then(HeaderValue::as_i64);
        Some(Origin {
            key: self.header(KEY)?.as_str()?,
            exchange: self.header(EXCHANGE).and_then(HeaderValue::as_str).unwrap_or_default(),
            failed_attempts: attempts.and_then(|n| n.try_into().ok()).unwrap_or(0),
        })
    }

    /// The broker's record of the latest time it dead-lettered this message.
    pub(crate) fn last_death_entry(&self) -> Option<&Headers> {
        let HeaderValue::Array(deaths) = self.header("x-death")? else { return None };
        let HeaderValue::Table(death) = deaths.first()? else { return None };
        Some(death)
    }

    fn last_death(&self) -> Option<Origin<'_>> {
        let death = self.last_death_entry()?;
        let HeaderValue::Array(keys) = death.get("routing-keys")? else { return None };
        let (exchange, key) = (death.get("exchange")?.as_str()?, keys.first()?.as_str()?);
        Some(Origin { exchange, key, failed_attempts: 0 })
    }

    /// Finds what would make the broker close the channel or the connection on everyone.
    pub(crate) fn check_sendable(&self) -> Result<(), String> {
        let Properties { headers, correlation_id, message_id, app_id, .. } = &self.properties;
        check_short_string("the routing key", &self.key)?;
        for (what, text) in [
            ("the correlation id", correlation_id),
            ("the message id", message_id),
            ("the app id", app_id),
            ("the type", &self.properties.kind),
            ("the content type", &self.properties.content_type),
            ("the content encoding", &self.properties.content_encoding),
        ] {
            text.iter().try_for_each(|text| check_short_string(what, text))?;
        }
        check_table(headers, 0)?;
        match headers.iter().map(entry_size).sum::<usize>() {
            size if size > MAX_HEADER_BYTES => {
                Err(format!("its headers take {size} bytes, and {MAX_HEADER_BYTES} fit"))
            }
            _ => Ok(()),
        }
    }

    /// The type alone is not enough: any sender can set it, and only a blank body is safe to drop.
    pub(crate) fn is_sentinel(&self) -> bool {
        self.properties.kind.as_deref() == Some(SENTINEL_TYPE)
            && !self.body.is_empty()
            && self.body.iter().all(|&byte| byte == b' ')
    }

    /// A copy addressed to `queue` alone, which remembers its origin and the failures so far.
    pub(crate) fn copy_for(&self, queue: &str) -> Self {
        let origin = self.origin();
        let mut copy = Self::new(DIRECT_EXCHANGE, queue, self.body.clone());
        copy.properties = self.properties.clone();
        let headers = &mut copy.properties.headers;
        if origin.failed_attempts == 0 {
            headers.retain(|name, _| ![ATTEMPT, ERROR, FAILED_AT].contains(&name.as_str()));
        }
        headers.insert(EXCHANGE.to_owned(), origin.exchange.into());
        headers.insert(KEY.to_owned(), origin.key.into());
        copy.properties.persistent = true;
        copy.properties.make_republishable();
        copy
    }

    /// A copy for `queue` that records one more failure.
    pub(crate) fn failed_copy_for(&self, queue: &str, reason: &str) -> Self {
        let mut copy = self.copy_for(queue);
        let attempt = self.origin().failed_attempts.saturating_add(1);
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let headers = &mut copy.properties.headers;
        headers.insert(ATTEMPT.to_owned(), attempt.into());
        headers.insert(ERROR.to_owned(), bounded_error(reason).into());
        headers.insert(FAILED_AT.to_owned(), now.into());
        trim(headers);
        copy
    }
}

impl Properties {
    /// How long its sender lets it wait in a queue.
    pub(crate) fn lifetime(&self) -> Option<Duration> {
        self.expiration.as_ref()?.parse().ok().map(Duration::from_millis)
    }

    /// Drops what would route a received message again, cut its delay short, lose it as a
    /// dead-letter cycle or close the channel.
    pub(crate) fn make_republishable(&mut self) {
        const NAMES: [&str; 5] = ["CC", "BCC", "x-death", "x-delivery-count", "x-acquired-count"];
        const PREFIXES: [&str; 2] = ["x-first-death-", "x-last-death-"];
        self.expiration = None;
        self.user_id = None;
        self.headers.retain(|name, _| {
            !NAMES.contains(&name.as_str()) && !PREFIXES.iter().any(|p| name.starts_with(p))
        });
        trim(&mut self.headers);
    }
}

fn check_short_string(what: &str, text: &str) -> Result<(), String> {
    if text.len() > MAX_NAME_BYTES || text.contains('\0') {
        return Err(format!("{what} must have at most {MAX_NAME_BYTES} bytes, and no NUL"));
    }
    Ok(())
}

fn check_table(table: &Headers, depth: usize) -> Result<(), String> {
    table.iter().try_for_each(|(name, value)| {
        check_short_string("the name of a header", name)?;
        check_value(value, depth)
    })
}

fn check_value(value: &HeaderValue, depth: usize) -> Result<(), String> {
    match value {
        HeaderValue::F32(number) => check_value(&HeaderValue::F64((*number).into()), depth),
        HeaderValue::F64(number) if !number.is_finite() => Err(format!("a header is {number}")),
        HeaderValue::Array(_) | HeaderValue::Table(_) if depth >= MAX_HEADER_DEPTH => {
            Err(format!("its headers nest more than {MAX_HEADER_DEPTH} deep"))
        }
        HeaderValue::Array(items) => items.iter().try_for_each(|item| check_value(item, depth + 1)),
        HeaderValue::Table(table) => check_table(table, depth + 1),
        _ => Ok(()),
    }
}

/// Drops the sender's largest headers until the rest fit in a frame.
fn trim(headers: &mut Headers) {
    let mut size: usize = headers.iter().map(entry_size).sum();
    if size <= MAX_HEADER_BYTES {
        return;
    }
    const OURS: [&str; 5] = [EXCHANGE, KEY, ATTEMPT, ERROR, FAILED_AT];
    const ROOM_FOR_NOTE: usize = 32;
    let mut trimmed = headers.get(TRIMMED).and_then(HeaderValue::as_i64).unwrap_or(0);
    let mut candidates: Vec<(usize, String)> = (headers.iter())
        .map(|entry| (entry_size(entry), entry.0.clone()))
        .filter(|(size, name)| !OURS.contains(&name.as_str()) || *size > 2 * MAX_ERROR_BYTES)
        .collect();
    candidates.sort_unstable();
    while size + ROOM_FOR_NOTE > MAX_HEADER_BYTES
        && let Some((freed, name)) = candidates.pop()
    {
        headers.remove(&name);
        size -= freed;
        trimmed = trimmed.saturating_add(1);
    }
    headers.insert(TRIMMED.to_owned(), trimmed.into());
}

pub(crate) fn bounded_error(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(MAX_ERROR_BYTES)]
}

/// A UUID v7, which sorts by time.
pub(crate) fn new_id() -> String {
    uuid::Uuid::now_v7().hyphenated().encode_lower(&mut [0; 36]).to_owned()
}
