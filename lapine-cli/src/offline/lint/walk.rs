//! Finds the files to lint.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};
use lapine_topology::code::project;

use crate::failure::{Failure, Result};

/// Files by their real paths, so that each is read once however it was named.
pub(super) struct Paths {
    pub topologies: BTreeSet<PathBuf>,
    pub sources: BTreeSet<PathBuf>,
    here: PathBuf,
}

pub(super) fn resolve(path: &Path) -> Result<PathBuf> {
    let help = "check the path";
    path.canonicalize()
        .map_err(|error| Failure::usage(format!("cannot read {}: {error}; {help}", path.display())))
}

impl Paths {
    pub(super) fn under(roots: &[PathBuf]) -> Result<Self> {
        let here = resolve(Path::new("."))?;
        let mut paths = Self { topologies: BTreeSet::new(), sources: BTreeSet::new(), here };
        for named in roots {
            let root = resolve(named)?;
            match root.extension().and_then(|extension| extension.to_str()) {
                _ if root.is_dir() => paths.walk(&root)?,
                Some("rs") => _ = paths.sources.insert(root),
                Some("yml" | "yaml") => _ = paths.topologies.insert(root),
                _ => {
                    let message = format!(
                        "{} is not a directory, a .rs file or a .yml file",
                        named.display()
                    );
                    return Err(Failure::usage(message));
                }
            }
        }
        Ok(paths)
    }

    fn walk(&mut self, root: &Path) -> Result<()> {
        let mut walker = WalkBuilder::new(root);
        for entry in walker.require_git(false).filter_entry(|entry| !is_build_output(entry)).build()
        {
            let entry = entry.map_err(Failure::usage)?;
            let path = entry.path();
            if entry.file_name() == project::FILE_NAME && path.is_file() {
                self.topologies.insert(resolve(path)?);
            } else if path.extension().is_some_and(|extension| extension == "rs") && path.is_file()
            {
                self.sources.insert(resolve(path)?);
            }
        }
        if self.topologies.is_empty() {
            self.topologies
                .extend(project::topology_for(root).as_deref().map(resolve).transpose()?);
        }
        Ok(())
    }

    /// The working directory.
    pub(super) fn here(&self) -> &Path {
        &self.here
    }

    /// `path` as a person or a CI annotation would name it.
    pub(super) fn display(&self, path: &Path) -> String {
        path.strip_prefix(&self.here).unwrap_or(path).to_string_lossy().into_owned()
    }
}

/// A `target` directory, unless it is a module such as `src/target/`.
fn is_build_output(entry: &DirEntry) -> bool {
    let above = entry.path().ancestors().skip(1);
    let is_module =
        || above.take_while(|up| !up.join("Cargo.toml").exists()).any(|up| up.ends_with("src"));
    entry.depth() > 0 && entry.file_name() == "target" && !is_module()
}
