//! Names that the broker would refuse, change or confuse.

use std::collections::HashSet;

use super::Errors;
use crate::grammar::MAX_NAME_BYTES;
use crate::source::Spanned;

/// Checks the name of `what`, such as "a queue".
pub(super) fn check(name: &Spanned<String>, what: &str, errors: &mut Errors) {
    let reason = match name.as_str() {
        "" => "be empty",
        "." | ".." => "be `.` or `..`, which the management API reads as a path",
        text if text.contains(char::is_control) => "hold a line break or other control character",
        _ => return check_length(name, &format!("the name of {what}"), errors),
    };
    errors.add(&name.span, format!("the name of {what} may not {reason}"), "choose another name");
}

pub(super) fn check_length(text: &Spanned<String>, what: &str, errors: &mut Errors) {
    if text.len() > MAX_NAME_BYTES {
        let message = format!("{what} has {} bytes, and AMQP allows {MAX_NAME_BYTES}", text.len());
        errors.add(&text.span, message, format!("shorten it by {}", text.len() - MAX_NAME_BYTES));
    }
}

/// Checks the name of a queue or an exchange that lapine would create.
pub(super) fn check_new(name: &Spanned<String>, what: &str, errors: &mut Errors) {
    check_existing(name, what, errors);
    if name.starts_with("amq.") {
        errors.add(
            &name.span,
            "the broker reserves names that start with `amq.`",
            "choose another name",
        );
    }
}

/// Checks the name of a queue or an exchange that lapine would change or delete.
pub(super) fn check_existing(name: &Spanned<String>, what: &str, errors: &mut Errors) {
    check(name, what, errors);
    if name.starts_with("lapine.") {
        errors.add(
            &name.span,
            "lapine reserves names that start with `lapine.`",
            "choose another name",
        );
    }
}

pub(super) fn check_distinct<'n>(
    names: impl IntoIterator<Item = &'n Spanned<String>>,
    errors: &mut Errors,
) {
    let mut seen = HashSet::new();
    for name in names.into_iter().filter(|name| !seen.insert(name.as_str())) {
        errors.add(&name.span, format!("`{name}` appears twice"), "remove one");
    }
}
