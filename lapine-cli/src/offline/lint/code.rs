//! Checks Rust files against a topology: each key alone, then each queue's handlers together.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lapine_topology::code::{Checker, Kind, Part, project};
use lapine_topology::wiring::{Gap, Wiring};
use lapine_topology::{
    Binding, Diagnostic, MAX_SUGGESTIONS, Pattern, Queue, Role, Rule, Source, Span, Vhost,
};
use rayon::prelude::*;

use super::report::Report;
use super::scan::{Mention, Scan};
use super::walk::{Paths, resolve};
use crate::failure::{Failure, Result};

const MAX_MEBIBYTES: u64 = 16;
/// syn recurses once for each term of a long expression. Only the part in use takes memory.
const STACK_BYTES: usize = 256 << 20;

/// A Rust file that has been scanned.
pub(super) struct CodeFile {
    source: Arc<Source>,
    scan: Scan,
    is_test: bool,
    /// The topology that the macros would use.
    pub topology: Option<PathBuf>,
    package: Option<Arc<Package>>,
}

struct Package {
    root: PathBuf,
    service: Option<String>,
}

/// Scans every source file, and reports what is wrong whatever the topology.
pub(super) fn read(paths: &Paths, report: &mut Report) -> Result<Vec<CodeFile>> {
    let pool =
        rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build().map_err(Failure::usage)?;
    let scans: Vec<_> =
        pool.install(|| paths.sources.par_iter().map(|path| scan(path, paths)).collect());
    let mut test_paths = HashSet::new();
    for (path, (_, scan)) in paths.sources.iter().zip(&scans) {
        // `a.rs` keeps its modules in `a/`, unless it is `mod.rs` or the root of a crate.
        let is_root = ["mod.rs", "lib.rs", "main.rs"].iter().any(|name| path.ends_with(name));
        let home = if is_root { path.with_file_name("") } else { path.with_extension("") };
        test_paths.extend(scan.test_modules.iter().map(|module| home.join(module)));
    }
    let mut directories = HashMap::new();
    let mut files = Vec::new();
    for (path, (source, mut scan)) in paths.sources.iter().zip(scans) {
        let directory = path.parent().unwrap_or(path);
        if !directories.contains_key(directory) {
            let topology =
                project::topology_for(directory).map(|path| resolve(&path).unwrap_or(path));
            directories.insert(directory, (topology, package(directory)?));
        }
        let (topology, package) = directories[directory].clone();
        let root = package.as_ref().map_or(paths.here(), |package| &package.root);
        let is_test = ["tests", "benches"].iter().any(|name| path.starts_with(root.join(name)))
            || path.with_extension("").ancestors().any(|module| test_paths.contains(module));
        scan.problems.drain(..).for_each(|problem| report.add(&source, problem));
        files.push(CodeFile { source, scan, is_test, topology, package });
    }
    report.sources = files.len();
    Ok(files)
}

fn scan(path: &Path, paths: &Paths) -> (Arc<Source>, Scan) {
    let text = match path.metadata() {
        Ok(file) if file.len() > MAX_MEBIBYTES << 20 => {
            Err(format!("it is over {MAX_MEBIBYTES} MiB"))
        }
        _ => std::fs::read_to_string(path).map_err(|error| error.to_string()),
    };
    let source = Source::new(paths.display(path), text.as_deref().unwrap_or_default());
    let scan =
        text.map_or_else(|cause| Scan::unparsed(&(0..0), &cause), |_| Scan::of(&source.text));
    (Arc::new(source), scan)
}

fn package(directory: &Path) -> Result<Option<Arc<Package>>> {
    let Some(manifest) = project::manifest_for(directory) else { return Ok(None) };
    let service = project::service_in(&manifest).map_err(Failure::usage)?;
    Ok(Some(Arc::new(Package { root: manifest.with_file_name(""), service })))
}

/// A macro with no topology does not compile.
pub(super) fn report_orphan(file: &CodeFile, report: &mut Report) {
    if let Some(mention) = file.scan.mentions.iter().find(|m| m.usage.kind != Kind::Publish) {
        let error = Diagnostic::error(
            &mention.key,
            "found no topology.yml in this file's directory or above it",
        );
        report.add(&file.source, error.help("name one with --topology or LAPINE_TOPOLOGY"));
    }
}

impl CodeFile {
    fn service(&self) -> Option<&str> {
        self.package.as_ref()?.service.as_deref()
    }

    fn root(&self) -> Option<&Path> {
        Some(&self.package.as_ref()?.root)
    }
}

/// A handler outside test code.
struct Handler<'f> {
    name: &'f str,
    mention: &'f Mention,
    file: &'f CodeFile,
}

pub(super) fn check(checker: &Checker, files: &[CodeFile], report: &mut Report) {
    let terse = LazyCell::new(|| checker.without_suggestions());
    let mut faults = 0;
    let mut handlers = HashMap::<_, Vec<_>>::new();
    // Each service whose code was scanned, by vhost, and whether some of its handlers may be unknown.
    let mut scanned = HashMap::<(usize, &str), bool>::new();
    let unparsed: HashSet<_> =
        files.iter().filter(|f| f.scan.is_unparsed && !f.is_test).map(CodeFile::root).collect();
    for file in files {
        let mut saw = |vhost, service| {
            *scanned.entry((vhost, service)).or_default() |= unparsed.contains(&file.root());
        };
        if let Some(service) = file.service().filter(|_| !file.is_test) {
            (0..checker.topology().vhosts.len()).for_each(|vhost| saw(vhost, service));
        }
        for mention in &file.scan.mentions {
            let judge = if faults < MAX_SUGGESTIONS { checker } else { &terse };
            let feeds = judge.check(&mention.usage, file.service()).unwrap_or_else(|fault| {
                faults += 1;
                let span = if fault.part == Part::Key { &mention.key } else { &mention.target };
                report.add(
                    &file.source,
                    Diagnostic::of_rule(fault.rule, span, fault.message).help(fault.help),
                );
                Vec::new()
            });
            let Some(name) = mention.handler.as_deref().filter(|_| !file.is_test) else { continue };
            for feed in feeds {
                saw(feed.vhost, feed.service);
                handlers.entry((feed.vhost, feed.queue)).or_default().push(Handler {
                    name,
                    mention,
                    file,
                });
            }
        }
    }
    for (position, (vhost, wiring)) in checker.vhosts().enumerate() {
        for queue in &vhost.queues {
            let Some(&may_have_more) =
                queue.service_name().and_then(|name| scanned.get(&(position, name)))
            else {
                continue;
            };
            let handlers = handlers.remove(&(position, queue.name.as_str())).unwrap_or_default();
            for gap in gaps(wiring, queue, &handlers) {
                match gap {
                    Gap::Unhandled(_) if may_have_more => {}
                    Gap::Unhandled(key) => {
                        report.add(&checker.topology().source, unhandled(vhost, queue, &key));
                    }
                    Gap::Overlap { key, handlers: (a, b) } => {
                        overlap(queue, &key, &handlers[a], &handlers[b], report);
                    }
                }
            }
        }
    }
}

fn gaps(wiring: &Wiring, queue: &Queue, handlers: &[Handler<'_>]) -> Vec<Gap> {
    let patterns: Vec<_> =
        handlers.iter().map(|h| Pattern::consumer(&h.mention.usage.key)).collect();
    wiring.gaps(&queue.name, &patterns)
}

fn unhandled(vhost: &Vhost, queue: &Queue, key: &Pattern) -> Diagnostic {
    let service = queue.service_name().unwrap_or_default();
    let (attribute, span): (_, Option<&Span>) = match &queue.role {
        Role::Requests(keys) => {
            ("responder", keys.iter().find(|k| ***k == key.to_string()).map(|k| &k.span))
        }
        _ => {
            let brings_it = |binding: &&Binding| {
                vhost
                    .exchange(&binding.source)
                    .is_some_and(|source| source.kind.pattern(&binding.key).overlaps(key))
            };
            ("consumer", queue.bindings.iter().find(brings_it).map(|binding| &binding.key.span))
        }
    };
    let message =
        format!("`{}` receives `{key}`, and service `{service}` has no handler for it", queue.name);
    Diagnostic::of_rule(Rule::UnhandledKey, span.unwrap_or(&queue.name.span), message).help(
        format!(
            "add a `#[{attribute}({:?})]`, or stop the queue from receiving it",
            key.to_string()
        ),
    )
}

fn overlap(
    queue: &Queue,
    key: &Pattern,
    first: &Handler<'_>,
    second: &Handler<'_>,
    report: &mut Report,
) {
    if [first, second]
        .iter()
        .any(|handler| handler.mention.usage.allow.contains(&Rule::OverlappingHandlers))
    {
        return;
    }
    let source = &first.file.source;
    let place = format!("{}:{}", source.name, source.position(first.mention.key.start).line);
    let message = format!(
        "`{}` and `{}` ({place}) both take `{key}` from `{}`",
        second.name, first.name, queue.name
    );
    let help = match queue.role {
        Role::Requests(_) => "a request has one responder; remove the other",
        _ => "give each its own queue, so that a retry of one never repeats the other",
    };
    let error = Diagnostic::of_rule(Rule::OverlappingHandlers, &second.mention.key, message);
    report.add(&second.file.source, error.help(help));
}
