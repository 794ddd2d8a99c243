//! Loopback ports that stay free while their server is down.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::Mutex;

/// Below the range that the kernel gives to outgoing connections, which could take the port of a
/// server that is restarting.
const PORTS: Range<u16> = 16_000..32_000;

/// A loopback port that nothing listens on, and that this process has not been given before.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock().unwrap();
    let is_free = |port: &u16| {
        !given.contains(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()
    };
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(PORTS)).take(1000);
    let port = candidates.find(is_free).expect("a free loopback port");
    given.push(port);
    port
}
