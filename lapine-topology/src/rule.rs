//! The lint rules, by the names that `allow` takes.

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Probably a mistake.
    Warning,
    /// A mistake: it fails `lint-keys`, `provision` and the build.
    Error,
}

macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident = $name:literal, $level:ident;)*) => {
        /// A lint rule. Its name is stable.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Rule { $($(#[$doc])* $rule,)* }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            /// The name in reports and in `allow`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            /// How bad it is to break this rule.
            pub const fn level(self) -> Level {
                match self { $(Self::$rule => Level::$level,)* }
            }
        }
    };
}

rules! {
    /// A key is outside the grammar.
    KeyGrammar = "key_grammar", Error;
    /// Code names a key that the registry lacks.
    UnregisteredKey = "unregistered_key", Error;
    /// A binding matches no registered key.
    DeadBinding = "dead_binding", Error;
    /// A wildcard stands inside a word, or on a direct exchange.
    MisplacedWildcard = "misplaced_wildcard", Error;
    /// An alternate or dead-letter exchange is not declared. Unless allowed, the file is invalid.
    UndeclaredTarget = "undeclared_target", Error;
    /// No queue feeds a handler.
    UnfedHandler = "unfed_handler", Error;
    /// Two handlers take one key from one queue.
    OverlappingHandlers = "overlapping_handlers", Error;
    /// A queue receives a key that no handler takes.
    UnhandledKey = "unhandled_key", Error;
    /// A `*` stands where `#` was probably meant.
    NarrowWildcard = "narrow_wildcard", Warning;
    /// Two keys differ only by plural or tense.
    SimilarKeys = "similar_keys", Warning;
    /// Nobody subscribes to a key.
    UnsubscribedKey = "unsubscribed_key", Warning;
    /// Another binding of the queue already covers this one.
    RedundantBinding = "redundant_binding", Warning;
    /// A prefetch and a timeout together pass the broker's consumer timeout.
    ConsumerTimeout = "consumer_timeout", Warning;
}

impl Rule {
    /// The rule of this name, written with `_` or `-`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.replace('-', "_");
        Self::ALL.iter().copied().find(|rule| rule.name() == name)
    }
}
