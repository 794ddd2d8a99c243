//! A message, free of any AMQP client's types.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::de::DeserializeOwned;

/// A message and its address.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// The exchange that it is published to.
    pub exchange: String,
    /// Its routing key.
    pub key: String,
    /// Its AMQP properties.
    pub properties: Properties,
    /// Its body.
    pub body: Bytes,
}

impl Message {
    /// A message with no properties.
    pub fn new(
        exchange: impl Into<String>,
        key: impl Into<String>,
        body: impl Into<Bytes>,
    ) -> Self {
        let properties = Properties::default();
        Self { exchange: exchange.into(), key: key.into(), properties, body: body.into() }
    }

    /// Reads the body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        read_json(&self.body)
    }

    /// The header of this name.
    pub fn header(&self, name: &str) -> Option<&HeaderValue> {
        self.properties.headers.get(name)
    }
}

/// Reads JSON, past the byte-order mark that some clients' UTF-8 encoders write.
pub(crate) fn read_json<T: DeserializeOwned>(body: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
}

/// The AMQP properties of a message.
///
/// In a received message, a byte that is not UTF-8 shows as `\xNN`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are AMQP's own")]
pub struct Properties {
    pub content_type: Option<String>,
    pub content_encoding: Option<String>,
    pub headers: Headers,
    /// Whether `delivery_mode` is 2.
    pub persistent: bool,
    pub priority: Option<u8>,
    pub correlation_id: Option<String>,
    pub reply_to: Option<String>,
    pub expiration: Option<String>,
    pub message_id: Option<String>,
    /// Seconds since 1970.
    pub timestamp: Option<u64>,
    /// The property `type`.
    pub kind: Option<String>,
    pub user_id: Option<String>,
    pub app_id: Option<String>,
}

/// The headers of a message, by name.
pub type Headers = BTreeMap<String, HeaderValue>;

/// The value of a header. Each AMQP type has a variant, so that a copy keeps the sender's types.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants are AMQP's own")]
pub enum HeaderValue {
    Void,
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal {
        scale: u8,
        value: u32,
    },
    /// Seconds since 1970.
    Timestamp(u64),
    Text(String),
    /// A string that is not UTF-8.
    RawText(Vec<u8>),
    Bytes(Vec<u8>),
    Array(Vec<HeaderValue>),
    Table(Headers),
}

impl HeaderValue {
    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The number, if this is an integer of any width.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::I8(n) => Some(n.into()),
            Self::U8(n) => Some(n.into()),
            Self::I16(n) => Some(n.into()),
            Self::U16(n) => Some(n.into()),
            Self::I32(n) => Some(n.into()),
            Self::U32(n) => Some(n.into()),
            Self::I64(n) => Some(n),
            _ => None,
        }
    }

    /// Text if the bytes are UTF-8, and raw text if not.
    pub(crate) fn from_text_bytes(bytes: &[u8]) -> Self {
        str::from_utf8(bytes).map_or_else(|_| Self::RawText(bytes.to_vec()), Self::from)
    }

    /// A topology's argument. Integers are 64 bits wide, as the management API makes them.
    pub(crate) fn from_json(value: &serde_json::Value) -> Self {
        use serde_json::Value;
        match value {
            Value::Null => Self::Void,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(n) => n.as_i64().map_or(Self::F64(n.as_f64().unwrap_or(0.0)), Self::I64),
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => Self::Array(items.iter().map(Self::from_json).collect()),
            Value::Object(map) => {
                Self::Table(map.iter().map(|(k, v)| (k.clone(), Self::from_json(v))).collect())
            }
        }
    }

    /// Its size on the wire, with its type tag.
    pub(crate) fn wire_size(&self) -> usize {
        1 + match self {
            Self::Void => 0,
            Self::Bool(_) | Self::I8(_) | Self::U8(_) => 1,
            Self::I16(_) | Self::U16(_) => 2,
            Self::I32(_) | Self::U32(_) | Self::F32(_) => 4,
            Self::Decimal { .. } => 5,
            Self::I64(_) | Self::F64(_) | Self::Timestamp(_) => 8,
            Self::Text(text) => 4 + text.len(),
            Self::RawText(bytes) | Self::Bytes(bytes) => 4 + bytes.len(),
            Self::Array(items) => 4 + items.iter().map(Self::wire_size).sum::<usize>(),
            Self::Table(table) => 4 + table.iter().map(entry_size).sum::<usize>(),
        }
    }
}

/// The size of one header on the wire.
pub(crate) fn entry_size((name, value): (&String, &HeaderValue)) -> usize {
    1 + name.len() + value.wire_size()
}

macro_rules! header_value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for HeaderValue {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

header_value_from!(
    bool => Bool, i32 => I64, u32 => I64, i64 => I64, f64 => F64,
    &str => Text, String => Text, Vec<u8> => Bytes
);
