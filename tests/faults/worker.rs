//! A child process that plays one of the [services](crate::services).

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::{env, fs, thread};

use lapine::{Nodes, Settings};
use support::{Process, eventually};
use tempfile::NamedTempFile;

/// The variable that makes this test program a worker.
pub(crate) const ROLE: &str = "LAPINE_TEST_ROLE";

pub(crate) struct Worker {
    process: Process,
    log: NamedTempFile,
    reader: Option<JoinHandle<()>>,
}

/// The numbers that a worker has printed.
#[derive(Clone, Default)]
pub(crate) struct Output(Arc<Mutex<Vec<u64>>>);

impl Worker {
    /// Starts one, and calls `on_number` with each number that it prints.
    pub(crate) fn spawn(
        role: &str,
        settings: &Settings,
        mut on_number: impl FnMut(u64) + Send + 'static,
    ) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        let is_setting = |name: &String| name.starts_with("LAPINE_") && !name.contains("_TEST_");
        for name in env::vars().map(|(name, _)| name).filter(is_setting) {
            command.env_remove(name);
        }
        let nodes = if settings.nodes == Nodes::Cluster { "cluster" } else { "independent" };
        command.envs([
            (ROLE, role),
            ("LAPINE_URL", &settings.url),
            ("LAPINE_VHOST", settings.vhost.as_deref().unwrap_or_default()),
            ("LAPINE_NODES", nodes),
            // On a busy machine a broker can take longer to boot than the default allows.
            ("LAPINE_CONNECT_TIMEOUT", "2m"),
            ("LAPINE_HEARTBEAT", &format!("{}s", settings.heartbeat.as_secs())),
        ]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log.reopen().unwrap());
        let mut process = Process::spawn(&mut command);
        let lines = BufReader::new(process.child.stdout.take().unwrap()).lines();
        let read = move || lines.for_each(|line| on_number(line.unwrap().parse().unwrap()));
        Self { process, log, reader: Some(thread::spawn(read)) }
    }

    /// Starts one, and keeps the numbers that it prints.
    pub(crate) fn recorded(role: &str, settings: &Settings) -> (Self, Output) {
        let output = Output::default();
        let numbers = output.0.clone();
        (Self::spawn(role, settings, move |id| numbers.lock().unwrap().push(id)), output)
    }

    /// `kill -9`.
    pub(crate) async fn kill(&mut self) {
        self.end("KILL").await;
    }

    /// SIGTERM, after which it must exit with 0.
    pub(crate) async fn stop(&mut self) {
        assert!(self.end("TERM").await.success(), "the worker did not stop cleanly");
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    /// A figure such as `VmRSS` from Linux's account of the process, in MiB.
    pub(crate) fn memory(&self, field: &str) -> f64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.process.child.id())).unwrap();
        let (_, rest) = status.split_once(&format!("{field}:")).expect("a running worker");
        rest.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// By the time this returns, all that the worker printed has been heard.
    async fn end(&mut self, signal: &str) -> std::process::ExitStatus {
        self.process.signal(signal);
        let status = self.process.exit().await;
        self.reader.take().unwrap().join().unwrap();
        status
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().filter(|line| !is_planned_failure(line)).collect();
            eprintln!(
                "A worker's log ends:\n{}",
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}

fn is_planned_failure(line: &str) -> bool {
    line.contains("a first attempt") || line.contains("a hopeless ticket")
}

impl Output {
    pub(crate) fn numbers(&self) -> Vec<u64> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) async fn wait_for(&self, id: u64) {
        let is_there = async || self.0.lock().unwrap().contains(&id);
        eventually(&format!("message {id} to be handled"), is_there).await;
    }
}
