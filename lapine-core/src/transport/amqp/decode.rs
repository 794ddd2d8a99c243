//! Reads the frames of a message, forgiving whatever another client may put in them.

use std::io;

use bytes::Buf;

use super::reader::Arrival;
use crate::message::{HeaderValue, Headers, Message, Properties};
use crate::wire::MAX_HEADER_DEPTH;

const BASIC_CLASS: u16 = 60;
const RETURN: u16 = 50;
const DELIVER: u16 = 60;

pub(super) fn malformed() -> io::Error {
    io::Error::other("what it sent is not AMQP 0-9-1; is this the right port?")
}

/// The address of the message that this method announces, if it announces one.
pub(super) fn method(mut input: &[u8]) -> io::Result<Option<(Arrival, Message)>> {
    let arrival = match (input.try_get_u16()?, input.try_get_u16()?) {
        (BASIC_CLASS, DELIVER) => {
            let _consumer_tag = short_bytes(&mut input)?;
            Arrival::Delivered {
                tag: input.try_get_u64()?,
                redelivered: input.try_get_u8()? & 1 == 1,
            }
        }
        (BASIC_CLASS, RETURN) => {
            let _code_and_text = (input.try_get_u16()?, short_bytes(&mut input)?);
            Arrival::Returned
        }
        _ => return Ok(None),
    };
    let (exchange, key) = (short_text(&mut input)?, short_text(&mut input)?);
    Ok(Some((arrival, Message { exchange, key, ..Message::default() })))
}

/// The size of the body, and the properties.
pub(super) fn content_header(mut input: &[u8]) -> io::Result<(u64, Properties)> {
    let _class_and_weight = input.try_get_u32()?;
    let size = input.try_get_u64()?;
    let flags = input.try_get_u16()?;
    // A flag for each property, from the highest bit down, in the order of these fields.
    let mut position = 16;
    macro_rules! next {
        ($read:expr) => {{
            position -= 1;
            if flags >> position & 1 == 1 { Some($read?) } else { None }
        }};
    }
    let properties = Properties {
        content_type: next!(short_text(&mut input)),
        content_encoding: next!(short_text(&mut input)),
        headers: next!(long_bytes(&mut input)).map(headers).unwrap_or_default(),
        persistent: next!(input.try_get_u8()) == Some(2),
        priority: next!(input.try_get_u8()),
        correlation_id: next!(short_text(&mut input)),
        reply_to: next!(short_text(&mut input)),
        expiration: next!(short_text(&mut input)),
        message_id: next!(short_text(&mut input)),
        timestamp: next!(input.try_get_u64()),
        kind: next!(short_text(&mut input)),
        user_id: next!(short_text(&mut input)),
        app_id: next!(short_text(&mut input)),
    };
    Ok((size, properties))
}

/// A table that cannot be read must not stop the queue, so it is kept as bytes.
fn headers(input: &[u8]) -> Headers {
    table(input, 0)
        .unwrap_or_else(|_| [("unreadable-headers".into(), input.to_vec().into())].into())
}

fn table(mut input: &[u8], depth: usize) -> io::Result<Headers> {
    let mut table = Headers::new();
    while !input.is_empty() {
        table.insert(short_text(&mut input)?, value(&mut input, depth)?);
    }
    Ok(table)
}

fn array(mut input: &[u8], depth: usize) -> io::Result<Vec<HeaderValue>> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| value(&mut input, depth))).collect()
}

/// What could not be sent again as it is stays as its bytes: deep nesting, NaN and infinity.
fn value(input: &mut &[u8], depth: usize) -> io::Result<HeaderValue> {
    Ok(match input.try_get_u8()? {
        b'V' => HeaderValue::Void,
        b't' => HeaderValue::Bool(input.try_get_u8()? != 0),
        b'b' => HeaderValue::I8(input.try_get_i8()?),
        b'B' => HeaderValue::U8(input.try_get_u8()?),
        b's' | b'U' => HeaderValue::I16(input.try_get_i16()?),
        b'u' => HeaderValue::U16(input.try_get_u16()?),
        b'I' => HeaderValue::I32(input.try_get_i32()?),
        b'i' => HeaderValue::U32(input.try_get_u32()?),
        b'l' | b'L' => HeaderValue::I64(input.try_get_i64()?),
        b'f' => match input.try_get_f32()? {
            number if number.is_finite() => HeaderValue::F32(number),
            number => HeaderValue::Bytes(number.to_be_bytes().into()),
        },
        b'd' => match input.try_get_f64()? {
            number if number.is_finite() => HeaderValue::F64(number),
            number => HeaderValue::Bytes(number.to_be_bytes().into()),
        },
        b'D' => HeaderValue::Decimal { scale: input.try_get_u8()?, value: input.try_get_u32()? },
        b'T' => HeaderValue::Timestamp(input.try_get_u64()?),
        b'S' => HeaderValue::from_text_bytes(long_bytes(input)?),
        b'A' if depth < MAX_HEADER_DEPTH => {
            HeaderValue::Array(array(long_bytes(input)?, depth + 1)?)
        }
        b'F' if depth < MAX_HEADER_DEPTH => {
            HeaderValue::Table(table(long_bytes(input)?, depth + 1)?)
        }
        b'x' | b'A' | b'F' => HeaderValue::Bytes(long_bytes(input)?.to_vec()),
        _ => return Err(malformed()),
    })
}

fn short_bytes<'i>(input: &mut &'i [u8]) -> io::Result<&'i [u8]> {
    let size = usize::from(input.try_get_u8()?);
    input.split_off(..size).ok_or_else(malformed)
}

fn long_bytes<'i>(input: &mut &'i [u8]) -> io::Result<&'i [u8]> {
    let size = input.try_get_u32()? as usize;
    input.split_off(..size).ok_or_else(malformed)
}

/// Spells a NUL or a byte that is not UTF-8 as `\xNN`: lapin can send neither in a copy.
fn short_text(input: &mut &[u8]) -> io::Result<String> {
    let bytes = short_bytes(input)?;
    if let Ok(text) = str::from_utf8(bytes)
        && !bytes.contains(&0)
    {
        return Ok(text.to_owned());
    }
    let spell = |chunk: std::str::Utf8Chunk<'_>| {
        format!("{}{}", chunk.valid().replace('\0', "\\x00"), chunk.invalid().escape_ascii())
    };
    let mut text: String = bytes.utf8_chunks().map(spell).collect();
    text.truncate(text.floor_char_boundary(u8::MAX.into()));
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_text_are_spelt_out() {
        assert_eq!(short_text(&mut &b"\x06caf\xe9\0!"[..]).unwrap(), r"caf\xe9\x00!");
        assert_eq!(short_text(&mut &[255; 256][..]).unwrap().len(), 255);
    }

    #[test]
    fn any_bytes_give_headers_and_no_panic() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let mut byte = || random.choice(*b"\0\0\0\0\x01\x02\x05AFSxtdlV\xff").unwrap();
            let bytes: Vec<u8> = (0..24).map(|_| byte()).collect();
            assert!(!headers(&bytes).is_empty());
        }
    }
}
