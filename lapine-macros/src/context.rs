//! What one expansion knows of the project around it, and the errors that it has found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use lapine_topology::code::{Arguments, Checker, Kind, project};
use lapine_topology::{InvalidTopology, Pattern, Source, Topology, printable};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, DeriveInput, Error};

/// A file's text, and what it means if it is valid.
type Cached = (String, Option<Arc<Checker>>);

/// The text is compared on each use, because an editor keeps this process alive across edits.
static CACHE: Mutex<BTreeMap<PathBuf, Cached>> = Mutex::new(BTreeMap::new());

/// One `include_bytes!` makes Cargo watch a file for the whole crate, and each costs a copy of it.
static WATCHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// As tokens, it is the items that report the errors and make Cargo watch what was read.
#[derive(Default)]
pub(crate) struct Context {
    errors: Vec<Error>,
    watched: Vec<PathBuf>,
}

impl Context {
    /// Keeps the error of `result`, so that the expansion can go on and cause no further ones.
    pub(crate) fn recover<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    pub(crate) fn error(&mut self, span: Span, message: impl std::fmt::Display) {
        self.errors.push(Error::new(span, message));
    }

    pub(crate) fn errors(&self) -> TokenStream {
        self.errors.iter().map(Error::to_compile_error).collect()
    }

    pub(crate) fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Checks a key against the topology. For a handler, returns the keys that reach it.
    pub(crate) fn check(&mut self, arguments: &Arguments, service: Option<&str>) -> Vec<Pattern> {
        let directory = source_directory();
        if project::is_in_dependency(&directory) && project::topology_for(&directory).is_none() {
            return Vec::new();
        }
        let Some((_, checker)) = self.topology() else { return Vec::new() };
        match checker.check(&arguments.usage, service) {
            Ok(feeds) => feeds.into_iter().flat_map(|feed| feed.keys).collect(),
            Err(fault) => {
                let help: Vec<_> = fault.help.split('\n').map(printable).collect();
                let (message, help) = (printable(&fault.message), help.join("\n"));
                self.error(arguments.span(fault.part), format!("{message}\nhelp: {help}"));
                Vec::new()
            }
        }
    }

    /// Reads and checks the helper attribute `name` of a derive, if the item has it.
    pub(crate) fn helper(
        &mut self,
        item: &DeriveInput,
        name: &str,
        kind: Kind,
    ) -> Option<Arguments> {
        let mut attributes = helpers(item, name);
        let arguments =
            self.recover(attributes.next()?.parse_args_with(Arguments::parser(kind)))?;
        self.errors
            .extend(attributes.map(|extra| Error::new_spanned(extra, "a type has only one key")));
        self.check(&arguments, None);
        Some(arguments)
    }

    /// The service that the crate's manifest names.
    pub(crate) fn service(&mut self) -> Option<String> {
        let manifest = manifest_directory()?.join("Cargo.toml");
        if !manifest.is_file() {
            return None;
        }
        let service = project::service_in(&manifest);
        self.watched.push(manifest);
        self.recover(service.map_err(|error| Error::new(Span::call_site(), error)))?
    }

    /// The topology and its path. `None` means that an error has been reported.
    pub(crate) fn topology(&mut self) -> Option<(PathBuf, Arc<Checker>)> {
        let found = project::topology_for(&source_directory())
            // Generated code may lie outside the project.
            .or_else(|| project::topology_for(&manifest_directory()?));
        let loaded = found.ok_or_else(|| NOT_FOUND.to_owned()).and_then(|path| {
            let source = Source::load(&path).map_err(|error| error.to_string())?;
            self.watched.push(path.clone());
            let checker = cached(&path, source)
                .map_err(|errors| format!("the topology is invalid\n{errors}"))?;
            Ok(checker.map(|checker| (path, checker)))
        });
        self.recover(loaded.map_err(|message| Error::new(Span::call_site(), message)))?
    }
}

const NOT_FOUND: &str = "found no topology.yml in this file's directory or above it\n\
    help: write one with `lapine init`, or set LAPINE_TOPOLOGY to its path";

/// An invalid file is an error once, and `None` after that, so that a crate reports it once.
fn cached(path: &Path, source: Source) -> Result<Option<Arc<Checker>>, InvalidTopology> {
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, checker)) = cache.get(path).filter(|(text, _)| *text == source.text) {
        return Ok(checker.clone());
    }
    let parsed = Topology::parse(&source.name, &source.text);
    let checker = parsed.map(|topology| Arc::new(Checker::new(topology)));
    cache.insert(path.to_owned(), (source.text, checker.as_ref().ok().cloned()));
    checker.map(Some)
}

pub(crate) fn helpers<'i>(
    item: &'i DeriveInput,
    name: &str,
) -> impl Iterator<Item = &'i Attribute> {
    item.attrs.iter().filter(move |attribute| attribute.path().is_ident(name))
}

fn manifest_directory() -> Option<PathBuf> {
    std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from)
}

/// An editor may give no path for the file that it expands.
fn source_directory() -> PathBuf {
    let file = proc_macro::Span::call_site().local_file().and_then(|file| file.canonicalize().ok());
    file.and_then(|file| file.parent().map(Path::to_owned))
        .or_else(manifest_directory)
        .unwrap_or_default()
}

impl ToTokens for Context {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let errors = self.errors();
        let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
        let new = self.watched.iter().filter(|&path| watched.insert(path.clone()));
        let paths = new.map(|path| path.to_string_lossy());
        let variable = project::VARIABLE;
        tokens.extend(quote! {
            #errors
            const _: () = {
                #(let _ = ::core::include_bytes!(#paths);)*
                let _ = ::core::option_env!(#variable);
            };
        });
    }
}
