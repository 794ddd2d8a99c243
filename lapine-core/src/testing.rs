//! A provisioned vhost on a real broker for each test.
