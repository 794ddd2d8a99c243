//! A provisioned vhost on a real broker for each test.

mod container;
mod server;

use std::fmt::Display;

pub use server::{NoBroker, Server};

use crate::admin::{self, ProvisionOptions};
use crate::{Bus, Settings, Topology};

/// A vhost of one test's own, provisioned from a topology and removed on drop.
///
/// It is on the broker that [`Server::find`] gives: that of `LAPINE_TEST_URL` and
/// `LAPINE_TEST_MANAGEMENT_URL`, or else a Docker container. With neither, the test fails.
///
/// ```
/// use lapine::testing::TestBroker;
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let broker = TestBroker::start(lapine::topology!()).await;
/// let bus = broker.bus().await;
/// bus.publisher().publish_with_key("order.created", &7).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct TestBroker {
    topology: Topology,
    settings: Settings,
    vhost: String,
}

impl TestBroker {
    /// Provisions the topology's only vhost, or the one picked with [`Topology::vhost`], under a
    /// new name. Its `permissions` are left out, since a test broker lacks their users.
    ///
    /// # Panics
    /// If there is no broker, or the topology cannot be provisioned.
    pub async fn start(mut topology: Topology) -> Self {
        let mut picked = or_fail(Settings::default().deployment(&topology)).vhost.clone();
        picked.permissions.clear();
        topology.vhosts = vec![picked];

        let vhost = format!("lapine-test-{}", uuid::Uuid::now_v7().simple());
        let settings = or_fail(Server::find().await).settings();
        let settings = Settings { vhost: Some(vhost.clone()), ..settings };
        let broker = Self { topology, settings, vhost };
        let options = ProvisionOptions::default();
        let report = or_fail(admin::provision(&broker.topology, &broker.settings, &options).await);
        assert!(report.is_fine(), "the topology could not be provisioned: {report:#?}");
        broker
    }

    /// The topology, cut down to the vhost that was provisioned.
    pub fn topology(&self) -> Topology {
        self.topology.clone()
    }

    /// Settings that lead [`Self::topology`] to this vhost.
    pub fn settings(&self) -> Settings {
        self.settings.clone()
    }

    /// A new bus on this vhost.
    ///
    /// # Panics
    /// If it cannot connect.
    pub async fn bus(&self) -> Bus {
        or_fail(Bus::connect(self.topology(), self.settings()).await)
    }
}

impl Drop for TestBroker {
    fn drop(&mut self) {
        // The test's runtime may have one thread, which is this one.
        let delete = || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            Ok(runtime.block_on(admin::delete_vhost(&self.settings, &self.vhost))?)
        };
        if let Ok(Err(error)) = std::thread::scope(|scope| scope.spawn(delete).join()) {
            tracing::warn!(vhost = self.vhost, %error, "the test's vhost was left behind");
        }
    }
}

#[track_caller]
fn or_fail<T>(result: Result<T, impl Display>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}
