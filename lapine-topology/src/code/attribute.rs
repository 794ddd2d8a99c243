//! The arguments of lapine's attributes and of `key!`.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Error, Ident, LitStr, Token, Type};

use crate::rule::Rule;
use crate::suggest::{quoted, suggest};

/// A way for code to name a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `#[consumer]`.
    Consumer,
    /// `#[responder]`.
    Responder,
    /// `#[event]`.
    Event,
    /// `#[request]`.
    Request,
    /// `key!`.
    Key,
    /// A literal passed to a publish method.
    Publish,
}

impl Kind {
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Consumer | Self::Responder => &["queue", "allow"],
            Self::Event | Self::Key | Self::Publish => &["exchange", "allow"],
            Self::Request => &["reply", "allow"],
        }
    }

    fn example(self) -> &'static str {
        match self {
            Self::Consumer => r#"#[consumer("order.created")]"#,
            Self::Responder => r#"#[responder("price.quote")]"#,
            Self::Event => r#"#[event("order.created")]"#,
            Self::Request => r#"#[request("price.quote", reply = Quote)]"#,
            Self::Key | Self::Publish => r#"key!("order.created")"#,
        }
    }
}

/// One mention of a key in code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    /// How it is mentioned.
    pub kind: Kind,
    /// The key or pattern.
    pub key: String,
    /// A handler's `queue = "…"`, or else the `exchange = "…"`.
    pub target: Option<String>,
    /// Its `allow(…)`.
    pub allow: Vec<Rule>,
}

/// The part of a [`Usage`] that has to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The key or pattern.
    Key,
    /// The name of the queue or exchange.
    Target,
}

/// What stands between the parentheses: `"key", option = value, allow(rule)`.
pub struct Arguments {
    /// What it says.
    pub usage: Usage,
    /// A request's `reply = Type`.
    pub reply: Option<Type>,
    key: Span,
    target: Option<Span>,
}

impl Arguments {
    /// The literal `key`, and perhaps the literal name of its queue or exchange.
    pub fn new(kind: Kind, key: &LitStr, target: Option<&LitStr>) -> Self {
        let usage =
            Usage { kind, key: key.value(), target: target.map(LitStr::value), allow: Vec::new() };
        Self { usage, reply: None, key: key.span(), target: target.map(LitStr::span) }
    }

    /// Where `part` is written.
    pub fn span(&self, part: Part) -> Span {
        self.target.filter(|_| part == Part::Target).unwrap_or(self.key)
    }

    /// A parser for the arguments that `kind` takes.
    pub fn parser(kind: Kind) -> impl FnOnce(ParseStream<'_>) -> syn::Result<Self> {
        move |input| {
            let key = input.parse().map_err(|error| {
                let message = format!("expected a key in quotes, as in `{}`", kind.example());
                Error::new(error.span(), message)
            })?;
            let mut arguments = Self::new(kind, &key, None);
            while !input.is_empty() {
                input.parse::<Token![,]>()?;
                if !input.is_empty() {
                    arguments.read_option(input)?;
                }
            }
            if kind == Kind::Request && arguments.reply.is_none() {
                let message = format!("name the reply's type, as in `{}`", kind.example());
                return Err(Error::new(key.span(), message));
            }
            Ok(arguments)
        }
    }

    fn read_option(&mut self, input: ParseStream<'_>) -> syn::Result<()> {
        let options = self.usage.kind.options();
        let choices = format!("after the key come only {}", quoted(options));
        if input.peek(LitStr) {
            return Err(input.error(format!("expected one key; {choices}")));
        }
        let name = Ident::parse_any(input)?;
        let option = name.to_string();
        if !options.contains(&option.as_str()) {
            let help = suggest(&option, options, choices);
            return Err(Error::new(name.span(), format!("unknown option `{option}`; {help}")));
        }
        if option == "allow" {
            let rules;
            syn::parenthesized!(rules in input);
            self.usage.allow.extend(rules.parse_terminated(rule, Token![,])?);
            return Ok(());
        }
        if self.reply.is_some() || self.target.is_some() {
            return Err(Error::new(name.span(), format!("`{option}` is given twice")));
        }
        input.parse::<Token![=]>()?;
        if option == "reply" {
            self.reply = Some(input.parse()?);
        } else {
            let target: LitStr = input.parse()?;
            (self.usage.target, self.target) = (Some(target.value()), Some(target.span()));
        }
        Ok(())
    }
}

fn rule(input: ParseStream<'_>) -> syn::Result<Rule> {
    let ident: Ident = input.parse()?;
    let name = ident.to_string();
    Rule::named(&name).ok_or_else(|| {
        let names = || Rule::ALL.iter().map(|rule| rule.name());
        let help = suggest(&name, names(), format!("the rules are {}", quoted(names())));
        Error::new(ident.span(), format!("unknown rule `{name}`; {help}"))
    })
}
