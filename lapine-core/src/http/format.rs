//! HTTP as AMQP messages, the way that Jackalope and rack-amqp-client write it.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, Method, Request, Response, StatusCode, Uri};

use super::body::Body;
use crate::message::{HeaderValue, Message};
use crate::wire;

const PATH: &str = "path";
const STATUS: &str = "X-AMQP-HTTP-Status";

/// A request for the queue that the URL's host names.
pub(super) fn request_message(
    request: &http::request::Parts,
    body: Bytes,
) -> Result<Message, String> {
    let uri = &request.uri;
    let queue = uri.authority().filter(|_| uri.scheme_str() == Some("amqp"));
    let queue = queue.filter(|queue| !queue.as_str().contains('@'));
    let queue = queue.ok_or("the URL must be amqp://QUEUE/path")?;
    let mut message = message_of(&request.headers, body);
    message.key = queue.to_string();
    message.properties.kind = Some(request.method.to_string());
    let path = uri
        .query()
        .map_or_else(|| uri.path().to_owned(), |query| format!("{}?{query}", uri.path()));
    let headers = &mut message.properties.headers;
    headers.insert(PATH.to_owned(), path.into());
    headers.insert(title_case(&CONTENT_LENGTH), HeaderValue::I64(message.body.len() as i64));
    Ok(message)
}

pub(super) fn read_request(message: &Message, queue: &str) -> Result<Request<Body>, String> {
    let method = message.properties.kind.as_deref().ok_or("it has no `type` to give the method")?;
    let path =
        message.header(PATH).and_then(HeaderValue::as_str).filter(|path| path.starts_with('/'));
    let path = path.ok_or("it has no header `path` that starts with `/`")?;
    let mut request = Request::new(Body(message.body.clone()));
    *request.method_mut() = method.parse::<Method>().map_err(|error| error.to_string())?;
    *request.uri_mut() = path.parse::<Uri>().map_err(|error| error.to_string())?;
    let headers = request.headers_mut();
    *headers = read_headers(message, PATH)?;
    // rack-amqp-client counts characters.
    headers.remove(CONTENT_LENGTH);
    if !message.body.is_empty() {
        headers.insert(CONTENT_LENGTH, message.body.len().into());
    }
    if let Ok(queue) = queue.parse() {
        headers.entry(HOST).or_insert(queue);
    }
    Ok(request)
}

pub(super) fn reply_message(status: StatusCode, headers: &HeaderMap, body: Bytes) -> Message {
    let mut message = message_of(headers, body);
    message.properties.kind = Some("REPLY".to_owned());
    message.properties.headers.insert(STATUS.to_owned(), HeaderValue::I64(status.as_u16().into()));
    message
}

pub(super) fn read_reply(message: &Message) -> Result<Response<Body>, String> {
    let status =
        message.header(STATUS).and_then(|s| s.as_i64().or_else(|| s.as_str()?.parse().ok()));
    let status = status.and_then(|status| StatusCode::from_u16(status.try_into().ok()?).ok());
    let mut response = Response::new(Body(message.body.clone()));
    *response.status_mut() = status.ok_or_else(|| format!("it has no valid {STATUS}"))?;
    *response.headers_mut() = read_headers(message, STATUS)?;
    Ok(response)
}

/// A repeated header becomes an array.
fn message_of(headers: &HeaderMap, body: Bytes) -> Message {
    let mut message = Message::new("", "", body);
    let property = |name| {
        let value = headers.get(name)?.to_str().ok()?;
        (value.len() <= lapine_topology::MAX_NAME_BYTES).then(|| value.to_owned())
    };
    message.properties.content_type = property(CONTENT_TYPE);
    message.properties.content_encoding = property(CONTENT_ENCODING);
    for name in headers.keys().filter(|&name| name != TRANSFER_ENCODING) {
        let mut values =
            headers.get_all(name).iter().map(|v| HeaderValue::from_text_bytes(v.as_bytes()));
        let value = match (values.next(), values.next()) {
            (Some(only), None) => only,
            (first, second) => {
                HeaderValue::Array(first.into_iter().chain(second).chain(values).collect())
            }
        };
        message.properties.headers.insert(title_case(name), value);
    }
    message
}

/// Ruby looks up `Content-Type` as written. This also keeps an HTTP header apart from the format's
/// own `path`, and from the broker's `CC`.
fn title_case(name: &HeaderName) -> String {
    let name = name.as_str();
    let mut title = name.to_owned();
    if !wire::TRACE_HEADERS.contains(&name) {
        for start in name.match_indices('-').map(|(dash, _)| dash + 1).chain([0]) {
            if let Some(initial) = title.get_mut(start..=start) {
                initial.make_ascii_uppercase();
            }
        }
    }
    title
}

/// Every header but the format's own. A header comes before the property of the same meaning.
fn read_headers(message: &Message, own: &str) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in message.properties.headers.iter().filter(|(name, _)| *name != own) {
        let invalid = || format!("its header {name:?} is not valid in HTTP");
        let name: HeaderName = name.parse().map_err(|_| invalid())?;
        append(&mut headers, &name, value).map_err(|_| invalid())?;
    }
    let properties = &message.properties;
    for (name, property) in
        [(CONTENT_TYPE, &properties.content_type), (CONTENT_ENCODING, &properties.content_encoding)]
    {
        if let Some(value) = property.as_ref().and_then(|text| text.parse().ok()) {
            headers.entry(name).or_insert(value);
        }
    }
    Ok(headers)
}

/// Rack joins the values of a repeated header with newlines.
fn append(headers: &mut HeaderMap, name: &HeaderName, value: &HeaderValue) -> http::Result<()> {
    let mut append_lines = |text: &[u8]| {
        for line in text.split(|&byte| byte == b'\n') {
            headers.try_append(name, line.try_into()?)?;
        }
        Ok(())
    };
    match value {
        HeaderValue::Text(text) => append_lines(text.as_bytes()),
        HeaderValue::RawText(bytes) => append_lines(bytes),
        HeaderValue::Array(values) => {
            values.iter().try_for_each(|item| append(headers, name, item))
        }
        HeaderValue::Bool(flag) => append_lines(flag.to_string().as_bytes()),
        other => {
            other.as_i64().map_or(Ok(()), |number| append_lines(number.to_string().as_bytes()))
        }
    }
}
