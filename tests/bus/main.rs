//! The bus as a service sees it. What is under `on_both!` is the conformance suite: it runs on the
//! in-memory bus and on RabbitMQ.

mod broker_faults;
mod consuming;
mod examples;
mod fixture;
mod foreign_messages;
mod http;
mod in_memory;
mod observability;
mod publishing;
mod requests;
mod ruby;
mod shop;
mod shutdown;
mod startup;
