//! Reading a file that the user names, or stdin for `-`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::value::RawValue;

use crate::failure::{Failure, Result};

pub(super) const STDIN: &str = "-";

/// What messages call `path`.
pub(super) fn name(path: &Path) -> String {
    if path == STDIN { "stdin".to_owned() } else { path.display().to_string() }
}

pub(super) fn read(path: &Path, max_mebibytes: u64) -> Result<Vec<u8>> {
    let unreadable = |cause| Failure::usage(format!("cannot read {}: {cause}", name(path)));
    let source: Box<dyn Read> = match path == STDIN {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(unreadable)?),
    };
    let mut limited = source.take((max_mebibytes << 20) + 1);
    let mut bytes = Vec::new();
    limited.read_to_end(&mut bytes).map_err(unreadable)?;
    if limited.limit() == 0 {
        return Err(unreadable(io::Error::other(format!("it has over {max_mebibytes} MiB"))));
    }
    Ok(bytes)
}

/// Checks that `bytes` are one JSON value, and keeps its spelling: a number may not fit a float.
pub(super) fn json(bytes: &[u8]) -> serde_json::Result<Box<RawValue>> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

/// The `JSON` argument of a command.
pub(super) fn json_argument(bytes: &[u8]) -> Result<Box<RawValue>> {
    json(bytes).map_err(|cause| {
        Failure::usage(format!(
            "the body is not JSON: {cause}; quote it for the shell, as in '{{\"id\": 7}}'"
        ))
    })
}
