//! A folder with a topology file, and the vhost that it is deployed to.

use std::process::Stdio;
use std::time::Duration;

use lapine::{Bus, Topology};
use support::{Broker, Vhost, unique, within};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

pub(crate) const SHOP: &str = include_str!("topology.yml");
const LONGEST_RUN: Duration = Duration::from_secs(180);

pub(crate) struct Project {
    pub(crate) vhost: Vhost,
    pub(crate) folder: TempDir,
}

/// What a command printed.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    /// The vhost does not exist yet.
    pub(crate) async fn new(topology: &str) -> Self {
        let vhost = Vhost::named(&Broker::shared().await, &unique("shop"));
        let project = Self { vhost, folder: TempDir::new().unwrap() };
        project.write(topology);
        project
    }

    pub(crate) async fn provisioned(topology: &str) -> Self {
        let project = Self::new(topology).await;
        project.run("provision", 0).await;
        project
    }

    pub(crate) fn write(&self, topology: &str) {
        std::fs::write(self.folder.path().join("topology.yml"), topology).unwrap();
    }

    pub(crate) fn edit(&self, from: &str, to: &str) {
        let text = std::fs::read_to_string(self.folder.path().join("topology.yml")).unwrap();
        assert!(text.contains(from), "the file has no {from:?}");
        self.write(&text.replace(from, to));
    }

    pub(crate) fn topology(&self) -> Topology {
        Topology::load(self.folder.path().join("topology.yml")).unwrap()
    }

    pub(crate) async fn bus(&self) -> Bus {
        Bus::connect(self.topology(), self.vhost.settings()).await.unwrap()
    }

    /// `lapine` with these words as arguments, and no setting but this project's.
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lapine"));
        command.args(words.split_whitespace()).current_dir(&self.folder);
        command.env_clear().envs(self.vhost.envs()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a command that must exit with `code`.
    pub(crate) async fn run(&self, words: &str, code: i32) -> Run {
        run(&mut self.command(words), "", code).await
    }

    /// Starts a command, and returns once it has printed `text` on stderr.
    pub(crate) async fn start_until(&self, words: &str, text: &str) -> Child {
        let mut child = self.command(words).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        let mut seen = Vec::new();
        while let Some(line) = within(LONGEST_RUN, text, lines.next_line()).await.unwrap() {
            if line.contains(text) {
                return child;
            }
            seen.push(line);
        }
        panic!("`{words}` never said {text:?}: {seen:?} {:?}", child.wait_with_output().await);
    }
}

pub(crate) async fn run(command: &mut Command, stdin: &str, code: i32) -> Run {
    let mut child = command.spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    // A command that fails may never read its input.
    let feeding = async move { drop(pipe.write_all(stdin.as_bytes()).await) };
    let ((), run) = tokio::join!(feeding, finish(child, code));
    run
}

/// Waits for a command that must exit with `code`.
pub(crate) async fn finish(child: Child, code: i32) -> Run {
    let output = within(LONGEST_RUN, "lapine to exit", child.wait_with_output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let run = Run { stdout: text(output.stdout), stderr: text(output.stderr) };
    assert_eq!(output.status.code(), Some(code), "\n{}\n{}", run.stdout, run.stderr);
    run
}
