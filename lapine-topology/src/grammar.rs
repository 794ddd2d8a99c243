//! What a well-formed routing key looks like.

use crate::pattern::{Pattern, Word};
use crate::suggest::{did_you_mean, nearest, quoted};

/// AMQP's limit on a routing key and on the name of a queue or an exchange.
pub const MAX_NAME_BYTES: usize = 255;

/// The `grammar` section of a topology.
#[derive(Clone, Debug, PartialEq)]
pub struct Grammar {
    /// The characters that a word may hold.
    pub style: Style,
    /// The fewest words in a key.
    pub min_words: usize,
    /// The most words in a key.
    pub max_words: Option<usize>,
    /// The words that an event key may end with; any, when empty.
    pub verbs: Vec<String>,
}

/// The characters that a word may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// `a-z`, `0-9`, `_` and `-`.
    #[default]
    Lower,
    /// Whatever AMQP allows.
    Any,
}

/// Why a key is outside the grammar.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum GrammarError {
    #[error("it has {0} bytes, and AMQP allows {MAX_NAME_BYTES}")]
    TooLong(usize),
    #[error("it has an empty word")]
    EmptyWord,
    #[error("{word:?} holds {character:?}, and a word may hold only a-z, 0-9, `_` and `-`")]
    NotLower { word: String, character: char },
    #[error("{0:?} is not one word")]
    NotOneWord(String),
    #[error("`{0}` is a wildcard, which belongs in a binding and not in a key")]
    Wildcard(String),
    #[error("it needs at least {min} words, joined by dots, and has {found}")]
    TooFewWords { found: usize, min: usize },
    #[error("it may have at most {max} words, and has {found}")]
    TooManyWords { found: usize, max: usize },
    #[error(
        "its last word, `{word}`, is not one of the verbs {}{}",
        quoted(verbs),
        did_you_mean(suggestion)
    )]
    UnknownVerb { word: String, verbs: Vec<String>, suggestion: Option<String> },
}

impl Default for Grammar {
    fn default() -> Self {
        Self { style: Style::default(), min_words: 2, max_words: None, verbs: Vec::new() }
    }
}

impl Grammar {
    /// Checks one word, such as the value of a placeholder.
    pub fn check_word(&self, word: &str) -> Result<(), GrammarError> {
        if word.is_empty() {
            return Err(GrammarError::EmptyWord);
        }
        if word.contains(['.', '\0']) {
            return Err(GrammarError::NotOneWord(word.to_owned()));
        }
        if matches!(word, "*" | "#") {
            return Err(GrammarError::Wildcard(word.to_owned()));
        }
        let is_lower = |c: &char| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
        match (self.style, word.chars().find(|c| !is_lower(c))) {
            (Style::Lower, Some(character)) => {
                Err(GrammarError::NotLower { word: word.to_owned(), character })
            }
            _ => Ok(()),
        }
    }

    /// Checks a request key, to which the verbs do not apply.
    pub fn check_request(&self, key: &Pattern) -> Result<(), GrammarError> {
        let found = key.words().len();
        let mut bytes = found.saturating_sub(1);
        for word in key.words() {
            if let Word::Literal(text) = word {
                self.check_word(text)?;
                bytes += text.len();
            }
        }
        if bytes > MAX_NAME_BYTES {
            return Err(GrammarError::TooLong(bytes));
        }
        if found < self.min_words && !key.words().contains(&Word::Many) {
            return Err(GrammarError::TooFewWords { found, min: self.min_words });
        }
        let required = key.words().iter().filter(|word| **word != Word::Many).count();
        match self.max_words {
            Some(max) if required > max => Err(GrammarError::TooManyWords { found, max }),
            _ => Ok(()),
        }
    }

    /// Checks an event key, or a pattern of them. Wildcards and placeholders pass as any word.
    pub fn check_event(&self, key: &Pattern) -> Result<(), GrammarError> {
        self.check_request(key)?;
        match key.words().last() {
            Some(Word::Literal(word)) if !self.verbs.is_empty() && !self.verbs.contains(word) => {
                Err(GrammarError::UnknownVerb {
                    word: word.clone(),
                    verbs: self.verbs.clone(),
                    suggestion: nearest(word, &self.verbs).cloned(),
                })
            }
            _ => Ok(()),
        }
    }
}
