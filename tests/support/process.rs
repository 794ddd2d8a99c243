//! Processes and folders that do not outlive the test, even if it is killed.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::TempDir;

use crate::eventually;

/// A command without the variables that cargo gave this process. Build scripts watch them, so a
/// cargo that inherited them would compile everything again.
pub fn outside_cargo(program: impl AsRef<OsStr>) -> Command {
    let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_CRATE_"];
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command
}

/// A child and its descendants. They are killed on drop, or when this process ends.
pub struct Process {
    /// The child itself, for its pipes and its id.
    pub child: Child,
    killer: Option<Cleanup>,
}

impl Process {
    /// Starts `command` in a process group of its own.
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.process_group(0).spawn();
        let child = child.unwrap_or_else(|why| panic!("{:?}: {why}", command.get_program()));
        let killer = Cleanup::new(r#"kill -s KILL -- "-$1""#, child.id().to_string());
        Self { child, killer: Some(killer) }
    }

    /// Sends the child a signal such as `TERM`.
    pub fn signal(&self, name: &str) {
        let mut kill = Command::new("sh");
        kill.args(["-c", &format!("kill -s {name} {}", self.child.id())]);
        assert!(kill.status().unwrap().success(), "could not send {name}");
    }

    /// How the child ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        // Once the child is reaped, its id is free for another process: do not keep it.
        self.child.try_wait().unwrap().inspect(|_| self.killer = None)
    }

    /// Waits for the child to end.
    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the process to exit", async || self.status().is_some()).await;
        self.status().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.killer = None;
        let _ = self.child.wait();
    }
}

/// A temporary folder.
pub(crate) struct Scratch {
    folder: TempDir,
    _remover: Cleanup,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let folder = TempDir::with_prefix("lapine-").unwrap();
        // The pause lets the processes that write there die first.
        let _remover = Cleanup::new(r#"[ -d "$1" ] && sleep 1 && rm -rf "$1""#, folder.path());
        Self { folder, _remover }
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A shell that runs a script once its input closes. Unlike `Drop`, that also follows a signal.
struct Cleanup(Child);

impl Cleanup {
    fn new(script: &str, argument: impl AsRef<OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {script}"), "cleanup"]).arg(argument);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // Ctrl-C goes to the terminal's process group, and this shell has to survive it.
        Self(shell.process_group(0).spawn().unwrap())
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // `wait` closes the shell's input first.
        let _ = self.0.wait();
    }
}
