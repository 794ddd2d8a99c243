//! lapine's messages and arguments in lapin's types.

use lapin::BasicProperties;
use lapin::options::BasicPublishOptions;
use lapin::types::{AMQPValue, DecimalValue, FieldTable, ShortString};
use lapine_topology::Arguments;

use crate::message::{HeaderValue, Headers, Message, Properties};

/// Writes `message`, which has passed [`Message::check_sendable`].
pub(super) fn publish<'m>(
    channel: &'m lapin::Channel,
    message: &'m Message,
    mandatory: bool,
) -> impl Future<Output = lapin::Result<lapin::PublisherConfirm>> + 'm {
    let options = BasicPublishOptions { mandatory, immediate: false };
    let (exchange, key) = (short(&message.exchange), short(&message.key));
    channel.basic_publish(exchange, key, options, &message.body, properties(&message.properties))
}

/// Names are checked long before this. Unlike `into`, it cannot panic.
pub(crate) fn short(text: &str) -> ShortString {
    ShortString::truncated(text)
}

pub(crate) fn arguments(arguments: &Arguments) -> FieldTable {
    table(&arguments.iter().map(|(name, v)| (name.clone(), HeaderValue::from_json(v))).collect())
}

fn properties(ours: &Properties) -> BasicProperties {
    let mut theirs = BasicProperties::default();
    macro_rules! set {
        ($($with:ident: $value:expr,)*) => {$(
            if let Some(value) = $value {
                theirs = theirs.$with(value);
            }
        )*};
    }
    let text = |text: &Option<String>| text.as_deref().map(short);
    set! {
        with_content_type: text(&ours.content_type),
        with_content_encoding: text(&ours.content_encoding),
        with_headers: (!ours.headers.is_empty()).then(|| table(&ours.headers)),
        with_delivery_mode: ours.persistent.then_some(2),
        with_priority: ours.priority,
        with_correlation_id: text(&ours.correlation_id),
        with_reply_to: text(&ours.reply_to),
        with_expiration: text(&ours.expiration),
        with_message_id: text(&ours.message_id),
        with_timestamp: ours.timestamp,
        with_type: text(&ours.kind),
        with_user_id: text(&ours.user_id),
        with_app_id: text(&ours.app_id),
    }
    theirs
}

fn table(headers: &Headers) -> FieldTable {
    let entries = headers.iter().map(|(name, ours)| (short(name), value(ours)));
    entries.collect::<std::collections::BTreeMap<_, _>>().into()
}

fn value(ours: &HeaderValue) -> AMQPValue {
    match ours {
        HeaderValue::Void => AMQPValue::Void,
        HeaderValue::Bool(value) => AMQPValue::Boolean(*value),
        HeaderValue::I8(n) => AMQPValue::ShortShortInt(*n),
        HeaderValue::U8(n) => AMQPValue::ShortShortUInt(*n),
        HeaderValue::I16(n) => AMQPValue::ShortInt(*n),
        HeaderValue::U16(n) => AMQPValue::ShortUInt(*n),
        HeaderValue::I32(n) => AMQPValue::LongInt(*n),
        HeaderValue::U32(n) => AMQPValue::LongUInt(*n),
        HeaderValue::I64(n) => AMQPValue::LongLongInt(*n),
        HeaderValue::F32(n) => AMQPValue::Float(*n),
        HeaderValue::F64(n) => AMQPValue::Double(*n),
        &HeaderValue::Decimal { scale, value } => {
            AMQPValue::DecimalValue(DecimalValue { scale, value })
        }
        HeaderValue::Timestamp(seconds) => AMQPValue::Timestamp(*seconds),
        HeaderValue::Text(text) => AMQPValue::LongString(text.as_str().into()),
        HeaderValue::RawText(bytes) => AMQPValue::LongString(bytes.clone().into()),
        HeaderValue::Bytes(bytes) => AMQPValue::ByteArray(bytes.clone().into()),
        HeaderValue::Array(items) => {
            AMQPValue::FieldArray(items.iter().map(value).collect::<Vec<_>>().into())
        }
        HeaderValue::Table(headers) => AMQPValue::FieldTable(table(headers)),
    }
}
