//! Finds the broker that tests run on.

use std::env;

use tokio::sync::OnceCell;

use super::container;
use crate::Settings;

/// The broker that all the tests of a process share.
#[derive(Clone)]
pub struct Server {
    /// Its AMQP address, with the credentials of an administrator.
    pub url: String,
    /// Its management API.
    pub management_url: String,
}

/// Why tests have no broker.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum NoBroker {
    /// One of the two variables is set without the other.
    #[error("set both LAPINE_TEST_URL and LAPINE_TEST_MANAGEMENT_URL, or neither")]
    HalfConfigured,
    /// Neither variable is set, and no container could be started.
    #[error(
        "no broker for tests: Docker did not start one ({0}); start Docker, or set LAPINE_TEST_URL \
         and LAPINE_TEST_MANAGEMENT_URL"
    )]
    NoContainer(String),
}

crate::report::debug_as_display!(NoBroker);

impl Server {
    /// The broker that `LAPINE_TEST_URL` and `LAPINE_TEST_MANAGEMENT_URL` name. Without them, a
    /// container on 127.0.0.1 that ends when this process does, however that happens.
    ///
    /// `LAPINE_TEST_RABBITMQ` picks the container's version, 4.2 by default. `LAPINE_URL` is never
    /// read, since it may name a broker in use.
    pub async fn find() -> Result<Self, NoBroker> {
        static FOUND: OnceCell<Result<Server, NoBroker>> = OnceCell::const_new();
        let find = async || match (variable("URL"), variable("MANAGEMENT_URL")) {
            (Some(url), Some(management_url)) => Ok(Self { url, management_url }),
            (None, None) => {
                let version = variable("RABBITMQ").unwrap_or_else(|| "4.2".to_owned());
                let started = container::start(&version).await;
                started.map_err(|cause| NoBroker::NoContainer(cause.to_string()))
            }
            _ => Err(NoBroker::HalfConfigured),
        };
        FOUND.get_or_init(find).await.clone()
    }

    /// Default settings, pointed at this broker.
    pub fn settings(&self) -> Settings {
        let management_url = Some(self.management_url.clone());
        Settings { url: self.url.clone(), management_url, ..Settings::default() }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(format!("LAPINE_TEST_{name}")).ok().filter(|value| !value.is_empty())
}
