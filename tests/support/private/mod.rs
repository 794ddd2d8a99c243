//! RabbitMQ nodes of a test's own, to stop, kill and starve.

mod certificates;
mod host;
mod installation;
mod node;

pub use certificates::Certificates;
pub use installation::Installation;
pub use node::Node;
