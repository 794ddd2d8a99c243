//! A RabbitMQ container that lives exactly as long as this process.
//!
//! Tests share it, so it belongs to a static, and nothing drops a static. The container therefore
//! watches a TCP connection that this process holds open, and exits when that closes.

use std::error::Error;
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use testcontainers::bollard::models::{HostConfig, PortBinding};
use testcontainers::core::WaitFor;
use testcontainers::runners::AsyncRunner;
use testcontainers::{GenericImage, ImageExt};

use super::Server;

const AMQP: u16 = 5672;
const MANAGEMENT: u16 = 15672;
const LIFELINE: u16 = 4000;
const STARTUP: Duration = Duration::from_secs(120);

pub(super) async fn start(version: &str) -> Result<Server, Box<dyn Error + Send + Sync>> {
    let container = GenericImage::new("rabbitmq", &format!("{version}-management"))
        .with_exposed_port(LIFELINE.into())
        .with_wait_for(WaitFor::message_on_stdout("Server startup complete"))
        .with_cmd(["sh", "-c", &command()])
        .with_host_config_modifier(keep_private)
        .with_startup_timeout(STARTUP)
        .start()
        .await?;
    let port = async |inside| container.get_host_port_ipv4(inside).await;
    let server = Server {
        url: format!("amqp://guest:guest@127.0.0.1:{}", port(AMQP).await?),
        management_url: format!("http://127.0.0.1:{}", port(MANAGEMENT).await?),
    };
    let lifeline = TcpStream::connect((Ipv4Addr::LOCALHOST, port(LIFELINE).await?))?;
    std::mem::forget((container, lifeline));
    Ok(server)
}

/// Erlang watches the lifeline, as the one language that every RabbitMQ image has.
fn command() -> String {
    let patience = STARTUP.as_millis();
    format!(
        "rabbitmq-server & exec erl -noshell -eval '
            {{ok, Listener}} = gen_tcp:listen({LIFELINE}, [{{active, false}}]),
            {{ok, Lifeline}} = gen_tcp:accept(Listener, {patience}),
            gen_tcp:recv(Lifeline, 0),
            halt().'"
    )
}

/// The broker takes `guest` from anywhere, so only this machine may reach it.
fn keep_private(host: &mut HostConfig) {
    let loopback = PortBinding { host_ip: Some(Ipv4Addr::LOCALHOST.to_string()), host_port: None };
    let binding = |port| (format!("{port}/tcp"), Some(vec![loopback.clone()]));
    host.port_bindings = Some([AMQP, MANAGEMENT, LIFELINE].map(binding).into());
    host.publish_all_ports = Some(false);
    host.auto_remove = Some(true);
}
