//! The commands that talk to a broker.

mod call;
mod dead;
mod deploy;
mod import;
mod input;
mod message;
mod progress;
mod publish;
mod report;
mod watch;

use std::time::Duration;

use lapine::admin::AdminError;
use lapine::{Bus, ConnectError, Settings, SettingsError, Topology};

use crate::failure::{Failure, Result};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Provision(deploy::Provision),
    Drift(deploy::Drift),
    Import(import::Import),
    #[command(subcommand)]
    Dead(dead::Dead),
    Status(watch::Status),
    Tail(watch::Tail),
    Publish(publish::Publish),
    Call(call::Call),
    Curl(call::Curl),
}

impl Command {
    pub(crate) fn run(self) -> Result {
        // Workers keep the heartbeats going while this thread waits on a slow reader of stdout.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(|cause| Failure::usage(format!("cannot start: {cause}")))?;
        let outcome = runtime.block_on(async {
            match self {
                Self::Provision(command) => command.run().await,
                Self::Drift(command) => command.run().await,
                Self::Import(command) => command.run().await,
                Self::Dead(command) => command.run().await,
                Self::Status(command) => command.run().await,
                Self::Tail(command) => command.run().await,
                Self::Publish(command) => command.run().await,
                Self::Call(command) => command.run().await,
                Self::Curl(command) => command.run().await,
            }
        });
        // A read of stdin or a name look-up may still be blocking a thread.
        runtime.shutdown_background();
        outcome
    }
}

/// Flags that win over `lapine.toml` and the environment.
#[derive(clap::Args)]
#[command(next_help_heading = "Broker")]
struct BrokerFlags {
    /// Broker URLs, separated by commas; keep passwords in LAPINE_PASSWORD [env: LAPINE_URL]
    #[arg(long = "url", value_name = "URL")]
    broker_url: Option<String>,
    /// The management API of each URL [env: LAPINE_MANAGEMENT_URL]
    #[arg(long, value_name = "URL")]
    management_url: Option<String>,
    /// One vhost of the file, or the name to give its only vhost [env: LAPINE_VHOST]
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,
}

impl BrokerFlags {
    fn settings(self) -> Result<Settings> {
        let mut settings = Settings::load()?;
        settings.url = self.broker_url.unwrap_or(settings.url);
        settings.management_url = self.management_url.or(settings.management_url);
        settings.vhost = self.vhost.or(settings.vhost);
        Ok(settings)
    }
}

/// A service waits for a broker that is not there yet. A person would rather be told.
async fn connect(topology: Topology, mut settings: Settings) -> Result<Bus> {
    const PATIENCE: Duration = Duration::from_secs(5);
    settings.connect_timeout = settings.connect_timeout.min(PATIENCE);
    Bus::connect(topology, settings).await.map_err(|error| match error {
        ConnectError::Settings(_) => Failure::usage(error),
        _ => Failure::broker(error),
    })
}

impl From<SettingsError> for Failure {
    fn from(error: SettingsError) -> Self {
        Self::usage(error)
    }
}

impl From<AdminError> for Failure {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Settings(_) | AdminError::Invalid(_) => Self::usage(error),
            AdminError::Failed(_) => Self::findings(error),
            _ => Self::broker(error),
        }
    }
}

/// A time such as `90s` or `5m`, or a number of seconds as curl takes it.
fn parse_duration(text: &str) -> std::result::Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(365 * 86_400);
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    let duration =
        duration.filter(|duration| (Duration::from_millis(1)..=LONGEST).contains(duration));
    duration.ok_or_else(|| "expected a time from 1ms to a year, such as 30s, 5m or 2.5".to_owned())
}
