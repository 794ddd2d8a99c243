//! Which topology and which service a source file belongs to.

use std::path::{Path, PathBuf};

use toml::de::DeTable;

/// The name that is searched for.
pub const FILE_NAME: &str = "topology.yml";
/// The environment variable that names the file instead.
pub const VARIABLE: &str = "LAPINE_TOPOLOGY";

/// Whether Cargo unpacked or vendored a dependency into `directory`.
fn is_dependency_root(directory: &Path) -> bool {
    [".cargo-ok", ".cargo-checksum.json"].iter().any(|marker| directory.join(marker).exists())
}

/// `directory` and those above it, as far as the root of its repository or dependency.
fn search_path(directory: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(directory), |directory| {
        let is_root = directory.join(".git").exists() || is_dependency_root(directory);
        directory.parent().filter(|_| !is_root)
    })
}

/// Whether the absolute path `directory` lies in a dependency from a registry or from git.
pub fn is_in_dependency(directory: &Path) -> bool {
    search_path(directory).last().is_some_and(is_dependency_root)
}

/// The topology for source files in `directory`, an absolute path.
pub fn topology_for(directory: &Path) -> Option<PathBuf> {
    let named = std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
    match named.filter(|_| !is_in_dependency(directory)) {
        Some(path) => std::path::absolute(path).ok(),
        None => nearest(directory, FILE_NAME),
    }
}

/// The `Cargo.toml` for source files in `directory`, an absolute path.
pub fn manifest_for(directory: &Path) -> Option<PathBuf> {
    nearest(directory, "Cargo.toml")
}

fn nearest(directory: &Path, name: &str) -> Option<PathBuf> {
    search_path(directory).map(|directory| directory.join(name)).find(|path| path.is_file())
}

/// A `Cargo.toml` that does not say clearly which service its crate is.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the service's name from {}: {cause}", manifest.display())]
pub struct ManifestError {
    manifest: PathBuf,
    cause: String,
}

/// The `[package.metadata.lapine] service` of this `Cargo.toml`.
pub fn service_in(manifest: &Path) -> Result<Option<String>, ManifestError> {
    let error = |cause: &str| ManifestError { manifest: manifest.into(), cause: cause.to_owned() };
    let text = std::fs::read_to_string(manifest).map_err(|cause| error(&cause.to_string()))?;
    let root = DeTable::parse(&text).map_err(|cause| error(cause.message()))?;
    let package = root.get_ref().get("package");
    let section =
        package.and_then(|package| package.get_ref().get("metadata")?.get_ref().get("lapine"));
    let Some(section) = section else { return Ok(None) };
    match section.get_ref().get("service").and_then(|service| service.get_ref().as_str()) {
        Some(service) => Ok(Some(service.to_owned())),
        None => Err(error("`[package.metadata.lapine]` needs `service = \"name\"`")),
    }
}
