//! The commands that talk to a broker.

mod deploy;
mod progress;
mod report;

use std::time::Duration;

use lapine::admin::AdminError;
use lapine::{Settings, SettingsError};

use crate::failure::{Failure, Result};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Provision(deploy::Provision),
    Drift(deploy::Drift),
}

impl Command {
    pub(crate) fn run(self) -> Result {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| Failure::usage(format!("cannot start: {cause}")))?;
        let outcome = runtime.block_on(async {
            match self {
                Self::Provision(command) => command.run().await,
                Self::Drift(command) => command.run().await,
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
