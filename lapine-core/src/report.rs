//! Errors as text for people.

use std::error::Error;

/// `fn main() -> Result` prints an error with `Debug`, and a start-up error should read well there.
macro_rules! debug_as_display {
    ($error:ty) => {
        impl std::fmt::Debug for $error {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}
pub(crate) use debug_as_display;

/// An error and each of its sources.
pub(crate) fn chain<'e>(
    error: &'e (dyn Error + 'static),
) -> impl Iterator<Item = &'e (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// An error and its sources on one line, leaving out a source that is quoted already.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    chain(error).skip(1).fold(error.to_string(), |text, source| {
        let source = source.to_string();
        if text.contains(&source) { text } else { format!("{text}: {source}") }
    })
}

/// Why JSON did not decode, fit for a log. serde quotes the value that it did not expect.
pub(crate) fn without_values(error: &serde_json::Error) -> String {
    let text = error.to_string();
    if !error.is_data() || text.starts_with("missing field") {
        return text;
    }
    match text.rsplit_once(", expected ") {
        Some((_, expected)) => format!("expected {expected}"),
        None => format!("a value is refused at line {} column {}", error.line(), error.column()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoding_error_keeps_its_place_and_loses_the_value() {
        #[derive(Debug, serde::Deserialize)]
        enum Card {
            Visa { _number: std::num::NonZeroU8, _host: std::net::Ipv4Addr },
        }
        let explain = |json| without_values(&serde_json::from_str::<Card>(json).unwrap_err());
        for (json, reason) in [
            (r#""secret""#, "expected `Visa` at line 1 column 8"),
            (r#"{"Visa":{"_number":"secret"}}"#, "expected a nonzero u8 at line 1 column 27"),
            (r#"{"Visa":{"_host":"secret"}}"#, "a value is refused at line 1 column 25"),
            (r#"{"Visa":{}}"#, "missing field `_number` at line 1 column 10"),
            ("secret", "expected value at line 1 column 1"),
        ] {
            assert_eq!(explain(json), reason);
        }
    }
}
