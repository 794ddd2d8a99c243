//! Removes plural and tense from English words, and nothing else.
//!
//! A general stemmer also joins `authorization` with `authorized`, which are different events.

const IRREGULAR: &[(&str, &str)] = &[
    ("began", "begin"),
    ("begun", "begin"),
    ("bought", "buy"),
    ("built", "build"),
    ("children", "child"),
    ("found", "find"),
    ("held", "hold"),
    ("lost", "lose"),
    ("made", "make"),
    ("paid", "pay"),
    ("people", "person"),
    ("ran", "run"),
    ("sent", "send"),
    ("sold", "sell"),
    ("taken", "take"),
    ("written", "write"),
];

/// The runs of letters in `text`, split also at `camelCase` humps, and what stands between them.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let tail = &rest[first.len_utf8()..];
        let run = if first.is_ascii_alphabetic() {
            tail.bytes().take_while(u8::is_ascii_lowercase).count()
        } else {
            0
        };
        let part;
        (part, rest) = rest.split_at(first.len_utf8() + run);
        Some(part)
    })
}

/// `word` without its inflection, if it has one.
fn uninflected(word: &str) -> Option<String> {
    if let Some((_, base)) = IRREGULAR.iter().find(|(form, _)| *form == word) {
        return Some((*base).to_owned());
    }
    let strip = |ending| {
        word.strip_suffix(ending)
            .filter(|base| base.len() > 1 && base.contains(['a', 'e', 'i', 'o', 'u', 'y']))
    };
    if let Some(base) =
        word.strip_suffix("ies").or(word.strip_suffix("ied")).filter(|base| base.len() > 1)
    {
        return Some(format!("{base}y"));
    }
    let plural = strip("s").filter(|base| !base.ends_with(['s', 'u']));
    plural.or(strip("ed")).or(strip("ing")).map(str::to_owned)
}

/// A form that all inflections of the words in `text` share.
pub(super) fn stem(text: &str) -> String {
    let mut stems = String::with_capacity(text.len());
    for part in parts(text) {
        let mut base = uninflected(part).unwrap_or_else(|| part.to_owned());
        // `create` meets `creat(ed)`, and `ship` meets `shipp(ed)`.
        if matches!(base.as_bytes(), [_, _, .., b'e']) {
            base.pop();
        }
        if matches!(base.as_bytes(), [_, .., a, b] if a == b && a.is_ascii()) {
            base.pop();
        }
        stems.push_str(&base);
    }
    stems
}

/// Whether two texts of one [`stem`] differ, and only by inflection: `plan` and `plane` do not.
pub(super) fn are_inflections(a: &str, b: &str) -> bool {
    let is_inflected = |word| uninflected(word).is_some();
    a != b && parts(a).zip(parts(b)).all(|(a, b)| a == b || is_inflected(a) || is_inflected(b))
}
