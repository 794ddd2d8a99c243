//! Joins each page's Rust blocks into `PAGE/page.rs`, beside the page's first topology or else the
//! README's. Rustdoc cannot do this: it compiles each block alone, and all against one topology.
//!
//! Handlers register for a whole program, so a page that is run has its own, `tests/PAGE.rs`.
//! Every other page becomes a module of `others.rs`.

mod page;

use std::path::Path;
use std::{env, fs, io};

use page::{Page, root};

/// The macros look for the file beside the source that calls them, so a test cannot call this one.
const TOPOLOGY: &str = "fn page_topology() -> lapine::Topology { lapine::topology!() }";

fn main() -> io::Result<()> {
    for watched in ["README.md", "docs", "tests/docs/tests"] {
        println!("cargo::rerun-if-changed={}", root().join(watched).display());
    }
    let out = env::var("OUT_DIR").unwrap();
    let readme = Page::read(root().join("README.md")).topologies().remove(0);
    let mut others = String::new();
    for page in Page::all() {
        let code = page.blocks("rust").join("\n");
        if code.is_empty() {
            continue;
        }
        let name = page.path.file_stem().unwrap().to_string_lossy().to_lowercase();
        let folder = Path::new(&out).join(&name);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("topology.yml"), page.topologies().first().unwrap_or(&readme))?;
        fs::write(folder.join("page.rs"), code + TOPOLOGY)?;
        if !Path::new("tests").join(&name).with_extension("rs").exists() {
            others += &format!("#[path = {:?}] mod {name};\n", folder.join("page.rs"));
        }
    }
    fs::write(Path::new(&out).join("others.rs"), others)
}
