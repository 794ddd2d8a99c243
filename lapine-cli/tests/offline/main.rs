//! The commands that need no broker, run as a user runs them.

mod describe;
mod lint;
mod matching;
mod route;
mod scan;

use std::fs;
use std::process::Command;

use serde_json::Value;

const SHOP: &str = r##"vhosts:
  shop:
    exchanges:
      shop.events:
        keys:
          order.created: An order was placed.
          order.paid:
          stock.{region}.low:
      legacy: {type: fanout}
    queues:
      billing.orders:
        service: billing
        bindings:
          shop.events: [order.created, "stock.*.low"]
      mail.receipts:
        service: mail
        bindings: {shop.events: order.paid}
      ruby.worker:
        bindings: {legacy: ""}
      pricing.quotes: {service: pricing, serves: [price.quote]}
      users.service: {service: users, serves: http}
"##;

/// A repository in a temporary directory.
struct Project(tempfile::TempDir);

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Project {
    fn with(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write(".git/HEAD", "");
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    fn shop() -> Self {
        Self::with(&[("topology.yml", SHOP)])
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Runs `lapine` with these arguments, which are split at spaces.
    fn run(&self, arguments: &str) -> Run {
        self.run_with(arguments, &[])
    }

    fn run_with(&self, arguments: &str, variables: &[(&str, &str)]) -> Run {
        let mut lapine = Command::new(env!("CARGO_BIN_EXE_lapine"));
        lapine
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .env_clear()
            .envs(variables.iter().copied());
        let output = lapine.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { code: output.status.code().expect(&stderr), stdout, stderr }
    }

    /// Each finding of `lint-keys` as `file:line rule`.
    fn findings(&self) -> Vec<String> {
        self.run("lint-keys --json").findings()
    }
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }

    fn findings(&self) -> Vec<String> {
        let describe = |found: &Value| {
            let rule = found["rule"].as_str().or(found["level"].as_str());
            format!("{}:{} {}", found["file"].as_str().unwrap(), found["line"], rule.unwrap())
        };
        self.json()["findings"].as_array().unwrap().iter().map(describe).collect()
    }

    #[track_caller]
    fn failed(&self, code: i32, said: &str) {
        assert!(self.code == code && self.stderr.contains(said), "{}: {}", self.code, self.stderr);
    }
}
