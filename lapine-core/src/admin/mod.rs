//! Provisioning, migration and dead-letter tools.
