//! Finds the routing keys in one Rust file.

use std::path::PathBuf;

use lapine_topology::code::{Arguments, Kind, Part, Usage};
use lapine_topology::{Diagnostic, Level, Span};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, Lit, Meta, Token};

use super::imports::Imports;

/// syn recurses into brackets, and real code stays far below this.
const MAX_DEPTH: usize = 256;
/// How many tokens to look back for the start of `::<…>`.
const MAX_TURBOFISH: usize = 32;

/// What one file says.
#[derive(Default)]
pub(super) struct Scan {
    pub mentions: Vec<Mention>,
    /// The files of its `#[cfg(test)] mod name;`, as paths below its own module, with no extension.
    pub test_modules: Vec<PathBuf>,
    /// Attributes that would not compile, or why the file does not parse.
    pub problems: Vec<Diagnostic>,
    pub is_unparsed: bool,
}

/// A key in code, and its place.
pub(super) struct Mention {
    pub usage: Usage,
    pub key: Span,
    pub target: Span,
    /// The function's name, for a handler outside test code.
    pub handler: Option<String>,
}

impl Scan {
    pub(super) fn of(text: &str) -> Self {
        let scan =
            scan(text).unwrap_or_else(|error| Self::unparsed(&error.span().byte_range(), &error));
        // Otherwise the thread keeps the text of every file that it has lexed.
        proc_macro2::extra::invalidate_current_thread_spans();
        scan
    }

    pub(super) fn unparsed(span: &Span, cause: &dyn std::fmt::Display) -> Self {
        let warning = Diagnostic::error(span, format!("this file was not checked: {cause}"))
            .help("correct it, or list it in `.ignore`");
        let problems = vec![Diagnostic { level: Level::Warning, ..warning }];
        Self { problems, is_unparsed: true, ..Self::default() }
    }
}

fn scan(text: &str) -> syn::Result<Scan> {
    let tokens: TokenStream = match text.strip_prefix("#!/") {
        Some(script) => format!("// {script}").parse(),
        None => text.parse(),
    }
    .map_err(|error: proc_macro2::LexError| {
        syn::Error::new(
            error.span(),
            "it has an unclosed bracket, string or comment, or a stray character",
        )
    })?;
    let mut calls = Vec::new();
    find_calls(tokens.clone(), 0, &mut calls)?;
    let file: syn::File = syn::parse2(tokens)?;
    let imports = Imports::of(&file);
    let in_test = file.attrs.iter().any(marks_test);
    let mut scanner = Scanner { imports, scan: Scan::default(), modules: PathBuf::new(), in_test };
    scanner.visit_file(&file);
    calls.iter().for_each(|call| scanner.call(call));
    Ok(scanner.scan)
}

/// A macro or a publish method, with its arguments.
enum Call {
    Macro {
        first: Option<String>,
        last: String,
        arguments: Group,
    },
    /// `leading` arguments stand before the key; the exchange, if named, is the last of them.
    Publish {
        leading: usize,
        names_exchange: bool,
        arguments: Group,
    },
}

/// Works on tokens, so that it also sees into `select!`, `assert!` and the like.
fn find_calls(tokens: TokenStream, depth: usize, calls: &mut Vec<Call>) -> syn::Result<()> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    for (at, token) in tokens.iter().enumerate() {
        let TokenTree::Group(group) = token else { continue };
        if depth == MAX_DEPTH {
            return Err(syn::Error::new(
                group.span_open(),
                format!("brackets nest more than {MAX_DEPTH} deep"),
            ));
        }
        calls.extend(call_ending(&tokens[..at], group));
        find_calls(group.stream(), depth + 1, calls)?;
    }
    Ok(())
}

fn call_ending(before: &[TokenTree], group: &Group) -> Option<Call> {
    use TokenTree::{Ident, Punct};
    // `method::<T>(…)` is the same call as `method(…)`.
    let is_sign =
        |token: &TokenTree, sign| matches!(token, Punct(punct) if punct.as_char() == sign);
    let turbofish = (before.last().filter(|last| is_sign(last, '>'))).and_then(|_| {
        before
            .windows(3)
            .rev()
            .take(MAX_TURBOFISH)
            .position(|w| w.iter().zip("::<".chars()).all(|(t, c)| is_sign(t, c)))
    });
    match &before[..turbofish.map_or(before.len(), |back| before.len() - back - 3)] {
        [path @ .., Ident(last), Punct(bang)] if bang.as_char() == '!' => {
            let (mut path, mut first) = (path, None);
            while let [rest @ .., Ident(segment), Punct(a), Punct(b)] = path
                && [a.as_char(), b.as_char()] == [':', ':']
                && !["return", "in", "else", "match", "if", "mut"]
                    .iter()
                    .any(|word| segment == word)
            {
                (path, first) = (rest, Some(segment.to_string()));
            }
            Some(Call::Macro { first, last: last.to_string(), arguments: group.clone() })
        }
        [.., Punct(sign), Ident(method)] if group.delimiter() == Delimiter::Parenthesis => {
            let receivers = ['.', ':'].iter().position(|&c| c == sign.as_char())?;
            let names_exchange = method == "publish_to";
            let leading = receivers + usize::from(names_exchange);
            (names_exchange || method == "publish_with_key").then(|| Call::Publish {
                leading,
                names_exchange,
                arguments: group.clone(),
            })
        }
        _ => None,
    }
}

struct Scanner {
    imports: Imports,
    scan: Scan,
    /// The inline modules around the item being visited.
    modules: PathBuf,
    in_test: bool,
}

impl Scanner {
    fn add(&mut self, arguments: Arguments, handler: Option<String>) {
        let [key, target] = [Part::Key, Part::Target].map(|part| arguments.span(part).byte_range());
        self.scan.mentions.push(Mention { usage: arguments.usage, key, target, handler });
    }

    /// Reads the arguments of an attribute or of `key!`.
    fn read(&mut self, kind: Kind, tokens: &TokenStream, handler: Option<String>) {
        // Without a string first, it is another crate's macro, or stands inside a macro's definition.
        let first = tokens.clone().into_iter().take(1).collect();
        if syn::parse2::<syn::LitStr>(first).is_err() {
            return;
        }
        match Arguments::parser(kind).parse2(tokens.clone()) {
            Ok(arguments) => self.add(arguments, handler),
            Err(error) => self
                .scan
                .problems
                .push(Diagnostic::error(&error.span().byte_range(), error.to_string())),
        }
    }

    fn call(&mut self, call: &Call) {
        match call {
            Call::Macro { first, last, arguments } => {
                if self.imports.resolve(first.as_deref(), last).as_deref() == Some("key") {
                    self.read(Kind::Key, &arguments.stream(), None);
                }
            }
            &Call::Publish { leading, names_exchange, ref arguments } => {
                let parsed =
                    Punctuated::<Expr, Token![,]>::parse_terminated.parse2(arguments.stream());
                let Some(values) = parsed.ok().filter(|values| values.len() == leading + 2) else {
                    return;
                };
                let literal = |at: usize| match &values[at] {
                    Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text),
                    _ => None,
                };
                let exchange = if names_exchange { literal(leading - 1) } else { None };
                // An exchange that is not a literal may be an open one, which takes any key.
                if let Some(key) = literal(leading).filter(|_| exchange.is_some() == names_exchange)
                {
                    self.add(Arguments::new(Kind::Publish, key, exchange), None);
                }
            }
        }
    }

    fn derived(&mut self, attributes: &[Attribute]) {
        let paths = Punctuated::<syn::Path, Token![,]>::parse_terminated;
        let derives = attributes.iter().filter(|attribute| attribute.path().is_ident("derive"));
        for path in derives.filter_map(|derive| derive.parse_args_with(paths).ok()).flatten() {
            let (kind, helper) = match self.imports.resolve_path(&path).as_deref() {
                Some("Event") => (Kind::Event, "event"),
                Some("Request") => (Kind::Request, "request"),
                _ => continue,
            };
            for list in lists(attributes).filter(|list| list.path.is_ident(helper)) {
                self.read(kind, &list.tokens, None);
            }
        }
    }

    /// Visits the inside of an item that has these attributes.
    fn within(&mut self, attributes: &[Attribute], visit: impl FnOnce(&mut Self)) {
        let outer = self.in_test;
        self.in_test |= attributes.iter().any(marks_test);
        visit(self);
        self.in_test = outer;
    }
}

impl Visit<'_> for Scanner {
    fn visit_item_fn(&mut self, item: &syn::ItemFn) {
        self.within(&item.attrs, |scanner| {
            for list in lists(&item.attrs) {
                let kind = match scanner.imports.resolve_path(&list.path).as_deref() {
                    Some("consumer") => Kind::Consumer,
                    Some("responder") => Kind::Responder,
                    _ => continue,
                };
                let handler = (!scanner.in_test).then(|| item.sig.ident.to_string());
                scanner.read(kind, &list.tokens, handler);
            }
            visit::visit_item_fn(scanner, item);
        });
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.modules.push(item.ident.to_string());
        self.within(&item.attrs, |scanner| {
            if scanner.in_test && item.content.is_none() {
                scanner.scan.test_modules.push(scanner.modules.clone());
            }
            visit::visit_item_mod(scanner, item);
        });
        self.modules.pop();
    }

    fn visit_item_struct(&mut self, item: &syn::ItemStruct) {
        self.derived(&item.attrs);
    }

    fn visit_item_enum(&mut self, item: &syn::ItemEnum) {
        self.derived(&item.attrs);
    }
}

fn lists(attributes: &[Attribute]) -> impl Iterator<Item = &syn::MetaList> {
    attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok())
}

/// `#[test]`, `#[tokio::test]`, or a `#[cfg]` that holds only in tests.
fn marks_test(attribute: &Attribute) -> bool {
    match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => needs_test(list),
        meta => meta.path().segments.last().is_some_and(|last| last.ident == "test"),
    }
}

fn needs_test(conditions: &syn::MetaList) -> bool {
    let conditions = conditions.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
    conditions.into_iter().flatten().any(|condition| match condition {
        Meta::List(list) => list.path.is_ident("all") && needs_test(&list),
        other => other.path().is_ident("test"),
    })
}
