//! Cargo rebuilds a crate when anything that its macros read has changed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A crate in a repository of its own, with one handler for `order.created`.
struct Crate(tempfile::TempDir);

impl Crate {
    fn new() -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        this.write(".git/HEAD", "");
        this.write("Cargo.lock", &fs::read_to_string(workspace().join("Cargo.lock")).unwrap());
        this.write(
            "src/lib.rs",
            "#[lapine::consumer(\"order.created\")] async fn f(_: lapine::Raw) {}",
        );
        this.set_service("billing");
        this
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn set_service(&self, service: &str) {
        let lapine = workspace().join("lapine-core");
        let manifest = format!(
            "[package]\nname = 'watcher'\nedition = '2024'\nmetadata.lapine.service = '{service}'\n\
             [dependencies]\nlapine.path = {lapine:?}\n[profile.dev]\ndebug = false\n[workspace]"
        );
        self.write("Cargo.toml", &manifest);
    }

    /// Checks that it compiles, or else that it fails with the `expected` error.
    #[track_caller]
    fn check(&self, variable: Option<&Path>, expected: Option<&str>) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&self.0).args(["check", "--offline", "--quiet"]);
        // With trybuild's directory and flags, the dependencies are compiled once for both.
        cargo.args(["--target", "host-tuple"]).env("CARGO_INCREMENTAL", "0");
        cargo.env("RUSTFLAGS", "--cfg trybuild --verbose --diagnostic-width=140 -A dead_code");
        cargo.env(
            "CARGO_TARGET_DIR",
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("../tests/trybuild"),
        );
        let output =
            cargo.env("LAPINE_TOPOLOGY", variable.unwrap_or(Path::new(""))).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), expected.is_none(), "{errors}");
        assert!(errors.contains(expected.unwrap_or_default()), "{errors}");
    }
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn topology(key: &str) -> String {
    let queues = "{q: {service: billing, bindings: {e: '#'}}}";
    format!("vhosts: {{v: {{exchanges: {{e: {{keys: [{key}]}}}}, queues: {queues}}}}}")
}

#[test]
fn the_file_the_variable_and_the_manifest_are_watched() {
    let (good, bad) = (topology("order.created"), topology("order.create"));
    let typo = Some("did you mean `order.create`?");
    let project = Crate::new();
    project.check(None, Some("found no topology.yml"));

    project.write("topology.yml", &good);
    project.check(None, None);
    project.write("topology.yml", &bad);
    project.check(None, typo);
    project.write("topology.yml", &good);
    project.check(None, None);

    let other = project.write("elsewhere/bus.yml", &bad);
    project.check(Some(&other), typo);
    project.check(None, None);

    project.set_service("biling");
    project.check(None, Some("did you mean `billing`?"));

    // As a dependency, it ignores the variable, and with no file of its own it checks only syntax.
    project.write(".cargo-ok", "");
    fs::remove_file(project.0.path().join("topology.yml")).unwrap();
    project.check(Some(&other), None);
}
