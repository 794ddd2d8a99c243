//! One private RabbitMQ node.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lapine::testing::Server;

use super::host::Host;
use crate::{Broker, Process, eventually, eventually_within, free_port};

const BOOT: Duration = Duration::from_secs(120);

/// A RabbitMQ node on free loopback ports. It and its data are gone on drop, or when this process
/// ends.
pub struct Node {
    process: Option<Process>,
    name: String,
    port: u16,
    management_port: u16,
    distribution_port: u16,
    host: Arc<Host>,
}

impl Node {
    /// A running node.
    pub async fn start() -> Self {
        Self::start_with("").await
    }

    /// A running node with these lines added to its `rabbitmq.conf`.
    pub async fn start_with(config: &str) -> Self {
        let mut node = Self::plan(Arc::new(Host::start().await), "rabbit");
        node.configure(config);
        node.restart().await;
        node
    }

    /// Three running nodes that have formed a cluster.
    pub async fn cluster() -> [Self; 3] {
        let host = Arc::new(Host::start().await);
        let mut nodes = ["one", "two", "three"].map(|name| Self::plan(host.clone(), name));
        let mut config = "cluster_formation.peer_discovery_backend = classic_config\n".to_owned();
        for (node, n) in nodes.iter().zip(1..) {
            config += &format!("cluster_formation.classic_config.nodes.{n} = {}\n", node.name);
        }
        nodes.iter().for_each(|node| node.configure(&config));
        join_all(nodes.iter_mut().map(Self::restart)).await;
        let management = nodes[0].broker().management();
        let members = async || management.get("nodes").await.as_array().map_or(0, Vec::len);
        eventually("three nodes in the cluster", async || members().await == 3).await;
        nodes
    }

    /// Its Erlang name, as the management API shows it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its addresses, which stay the same through restarts.
    pub fn broker(&self) -> Broker {
        Broker(Server {
            url: format!("amqp://guest:guest@127.0.0.1:{}", self.port),
            management_url: format!("http://127.0.0.1:{}", self.management_port),
        })
    }

    /// Makes it write down its quorum queues. It does so by itself only after half a second, and a
    /// queue that is killed before that never serves again.
    pub async fn save_new_queues(&self) {
        self.ctl(&["eval", "[dets:sync(Table) || Table <- dets:all()]."]).await;
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Stops it cleanly, as its operator would.
    pub async fn stop(&mut self) {
        let mut process = self.process.take().expect("a running node");
        process.signal("TERM");
        eventually_within(BOOT, "the node to stop", async || process.status().is_some()).await;
    }

    /// Starts a stopped or killed node with its data, and waits until it takes connections.
    pub async fn restart(&mut self) {
        assert!(self.process.is_none(), "stop or kill the node first");
        let log = File::create(self.file("log")).unwrap();
        let mut server = self.command("rabbitmq-server");
        let mut process = Process::spawn(server.stderr(log.try_clone().unwrap()).stdout(log));
        eventually_within(BOOT, "the node to start", async || {
            assert!(process.status().is_none(), "{} did not start:\n{}", self.name, self.log());
            self.log().contains("Server startup complete")
        })
        .await;
        self.process = Some(process);
    }

    /// What it has logged since its last start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.file("log")).unwrap()).into_owned()
    }

    /// Makes it block every connection that publishes.
    pub async fn raise_memory_alarm(&self) {
        self.set_memory_limit("0", 503).await;
    }

    /// Lets publishers go on.
    pub async fn clear_memory_alarm(&self) {
        self.set_memory_limit("0.6", 200).await;
    }

    /// Runs `rabbitmqctl` on it, and gives the output.
    pub async fn ctl(&self, arguments: &[&str]) -> String {
        let mut ctl = tokio::process::Command::from(self.command("rabbitmqctl"));
        let output = ctl.args(arguments).kill_on_drop(true).output().await.unwrap();
        assert!(output.status.success(), "rabbitmqctl {arguments:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    async fn set_memory_limit(&self, fraction: &str, health: u16) {
        self.ctl(&["set_vm_memory_high_watermark", fraction]).await;
        let management = self.broker().management();
        let check = async || management.send("GET", "health/checks/local-alarms", None).await;
        eventually("the alarm to change", async || check().await.unwrap().0 == health).await;
    }

    fn plan(host: Arc<Host>, name: &str) -> Self {
        let [port, management_port, distribution_port] = std::array::from_fn(|_| free_port());
        let name = format!("{name}@localhost");
        Self { process: None, name, port, management_port, distribution_port, host }
    }

    fn configure(&self, extra: &str) {
        let Self { port, management_port, .. } = self;
        let config = format!(
            "listeners.tcp.1 = 127.0.0.1:{port}\n\
             management.tcp.ip = 127.0.0.1\n\
             management.tcp.port = {management_port}\n\
             distribution.listener.interface = 127.0.0.1\n\
             log.console = true\n\
             log.console.use_colors = off\n\
             log.file = false\n\
             {extra}\n"
        );
        fs::write(self.file("conf"), config).unwrap();
        fs::write(self.file("plugins"), "[rabbitmq_management, rabbitmq_auth_mechanism_ssl].")
            .unwrap();
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.host.command(program);
        command.env("RABBITMQ_NODENAME", &self.name);
        command.env("RABBITMQ_DIST_PORT", self.distribution_port.to_string());
        // The last two do not exist. Naming them keeps the system's own files out.
        command.envs([
            ("RABBITMQ_CONFIG_FILE", self.file("conf")),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", self.file("plugins")),
            ("RABBITMQ_MNESIA_BASE", self.file("data")),
            ("RABBITMQ_LOG_BASE", self.file("logs")),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", self.file("advanced.config")),
            ("RABBITMQ_CONF_ENV_FILE", self.file("env")),
        ]);
        command
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.host.home().join(format!("{}.{extension}", self.name))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() && self.process.is_some() {
            let log = self.log();
            let troubles = log
                .lines()
                .filter(|line| line.contains("[warning]") || line.contains("[error]"))
                .take(40);
            eprintln!("{} logged:\n{}", self.name, Vec::from_iter(troubles).join("\n"));
        }
    }
}
