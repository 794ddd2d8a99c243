//! "Did you mean".

/// Looking for the nearest name reads every name, so a flood of errors goes without.
pub const MAX_SUGGESTIONS: usize = 100;

/// The candidate closest to `typed`, if one is close enough to be what was meant.
pub fn nearest<T: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let typed = typed.to_lowercase();
    let limit = (typed.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(typed.len()) <= limit)
        .map(|candidate| {
            let distance = strsim::osa_distance(&typed, &candidate.as_ref().to_lowercase());
            (distance, candidate)
        })
        .filter(|(distance, _)| *distance <= limit)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Names in backticks, joined by commas.
pub fn quoted<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| format!("`{name}`")).collect();
    names.join(", ")
}

pub(crate) fn did_you_mean(suggestion: &Option<String>) -> String {
    suggestion.as_ref().map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// The first few names in backticks, and how many more there are.
pub(crate) fn some_of<T: std::fmt::Display>(names: &[T]) -> String {
    const SHOWN: usize = 5;
    match names.len().saturating_sub(SHOWN) {
        0 => quoted(names),
        more => format!("{} and {more} more", quoted(&names[..SHOWN])),
    }
}

/// Advice to write the candidate nearest to `typed`, or else `otherwise`.
pub(crate) fn suggest<T: AsRef<str>>(
    typed: &str,
    candidates: impl IntoIterator<Item = T>,
    otherwise: impl Into<String>,
) -> String {
    match nearest(typed, candidates) {
        Some(name) => format!("did you mean `{}`?", name.as_ref()),
        None => otherwise.into(),
    }
}
