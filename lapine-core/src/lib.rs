//! A message bus on RabbitMQ.
