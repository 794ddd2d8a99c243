//! `lapine lint-keys`.

mod code;
mod imports;
mod report;
mod scan;
mod walk;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lapine_topology::code::{Checker, project};
use lapine_topology::{Source, Topology, lint};
use rayon::prelude::*;

use self::code::CodeFile;
use self::report::{Format, Report};
use self::walk::Paths;
use crate::failure::{Failure, Outcome, Result};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Directories, Rust files and topology files to check
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Check all code against this file [default: for each source file, the one that the macros use]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Exit 1 on warnings too
    #[arg(long)]
    deny_warnings: bool,
}

pub(super) fn run(args: &Args) -> Result {
    let paths = Paths::under(&args.paths)?;
    let named = args.topology.as_deref();
    let mut report = Report::default();
    let mut groups: BTreeMap<PathBuf, Vec<CodeFile>> = match named {
        Some(path) => BTreeMap::from([(walk::resolve(path)?, Vec::new())]),
        None => paths.topologies.iter().map(|path| (path.clone(), Vec::new())).collect(),
    };
    let named = named.and(groups.keys().next().cloned());
    let mut orphans = Vec::new();
    for file in code::read(&paths, &mut report)? {
        match named.clone().or_else(|| file.topology.clone()) {
            Some(topology) => groups.entry(topology).or_default().push(file),
            None => orphans.push(file),
        }
    }
    if groups.is_empty() {
        let help = "name one with --topology, or write one with `lapine init`";
        return Err(Failure::usage(format!(
            "found no {} in or above these paths; {help}",
            project::FILE_NAME
        )));
    }
    orphans.iter().for_each(|file| code::report_orphan(file, &mut report));
    let reports: Vec<_> =
        groups.par_iter().map(|(path, files)| check(path, files, &paths)).collect();
    for other in reports {
        report.merge(other?);
    }
    let summary = report.print(if args.json { Format::Json } else { args.format })?;
    Ok(Outcome::findings_if(summary.errors > 0 || args.deny_warnings && summary.warnings > 0))
}

/// Checks one topology, and the code that uses it.
fn check(path: &Path, files: &[CodeFile], paths: &Paths) -> Result<Report> {
    let mut report = Report::default();
    report.topologies = 1;
    let text = Source::load(path).map_err(Failure::usage)?.text;
    match Topology::parse(&paths.display(path), &text) {
        Err(invalid) => report.add_invalid(&invalid),
        Ok(topology) => {
            let (findings, checker) =
                rayon::join(|| lint::check_file(&topology), || Checker::new(topology.clone()));
            findings.into_iter().for_each(|finding| report.add(&topology.source, finding));
            code::check(&checker, files, &mut report);
        }
    }
    Ok(report)
}
