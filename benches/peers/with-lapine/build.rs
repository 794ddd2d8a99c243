//! Writes the 200 handlers of the `handlers` case.

use std::path::Path;
use std::{env, fs};

fn main() {
    let handler = |n| {
        format!(
            "#[consumer(\"wide.k{n}\")]
            async fn k{n}(Json(order): Json<Order>) -> Result<()> {{ peers::handle(&order).await }}\n"
        )
    };
    let handlers: String = (0..200).map(handler).collect();
    let names: String = (0..200).map(|n| format!("k{n},")).collect();
    let code = format!(
        "{handlers} fn wide(service: Service) -> Service {{ service.handlers(handlers![{names}]) }}"
    );
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join("wide.rs"), code).unwrap();
    println!("cargo::rustc-env=LAPINE_TOPOLOGY={}/topology.yml", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
}
