//! Which queues one message should reach.

use lapine_topology::{Arguments, Pattern, Router};

use crate::message::{HeaderValue, Headers, Message};

/// Each queue once, however many ways lead to it.
pub(crate) fn queues_for<'r>(router: &'r Router, message: &Message) -> Vec<&'r str> {
    let matches = |arguments: &Arguments| headers_match(arguments, &message.properties.headers);
    let routes = router.routes(&message.exchange, &Pattern::literal(&message.key), matches);
    let mut queues: Vec<&str> = routes.iter().map(|route| route.queue).collect();
    queues.sort_unstable();
    queues.dedup();
    queues
}

/// How a headers exchange judges a binding.
fn headers_match(arguments: &Arguments, headers: &Headers) -> bool {
    let mode = arguments.get("x-match").and_then(|mode| mode.as_str()).unwrap_or("all");
    let counts =
        |name: &str| name != "x-match" && (mode.ends_with("-with-x") || !name.starts_with("x-"));
    let mut checks =
        arguments.iter().filter(|(name, _)| counts(name)).map(|(name, wanted)| {
            match (HeaderValue::from_json(wanted), headers.get(name)) {
                (_, None) => false,
                (HeaderValue::Void, Some(_)) => true,
                (HeaderValue::I64(wanted), Some(found)) => found.as_i64() == Some(wanted),
                (wanted, Some(found)) => wanted == *found,
            }
        });
    if mode.starts_with("any") { checks.any(|passed| passed) } else { checks.all(|passed| passed) }
}
