//! The span of each publish, delivery and call, named by OpenTelemetry's messaging conventions.

use tracing::{Span, info_span};

use crate::handler::meta::Meta;
use crate::message::Message;

/// Whether an answer comes back.
#[derive(Clone, Copy)]
pub(crate) enum Flow {
    /// An event, which nobody answers.
    OneWay,
    /// A request and its reply.
    RoundTrip,
}

/// Opens the span of an outgoing message, and writes its context into the headers.
pub(crate) fn sending(message: &mut Message, label: &str, flow: Flow) -> Span {
    let span = info_span!(
        "send",
        otel.name = %format_args!("send {label}"),
        otel.kind = match flow { Flow::OneWay => "producer", Flow::RoundTrip => "client" },
        otel.status_code = tracing::field::Empty,
        messaging.system = "rabbitmq",
        messaging.operation.name = "send",
        "messaging.operation.type" = "send",
        messaging.destination.name = message.exchange,
        messaging.rabbitmq.destination.routing_key = message.key,
        messaging.message.id = message.properties.message_id,
    );
    #[cfg(feature = "otel")]
    otel::inject(&span, &mut message.properties.headers);
    span
}

/// Opens the span of a delivery, as a child of the sender's.
pub(crate) fn processing(meta: &Meta, label: &str, flow: Flow) -> Span {
    let span = info_span!(
        parent: None,
        "process",
        otel.name = %format_args!("process {label}"),
        otel.kind = match flow { Flow::OneWay => "consumer", Flow::RoundTrip => "server" },
        otel.status_code = tracing::field::Empty,
        messaging.system = "rabbitmq",
        messaging.operation.name = "process",
        "messaging.operation.type" = "process",
        messaging.destination.name = meta.exchange(),
        messaging.destination.subscription.name = meta.queue(),
        messaging.rabbitmq.destination.routing_key = meta.key(),
        messaging.message.id = meta.message_id(),
        attempt = meta.attempt(),
    );
    #[cfg(feature = "otel")]
    otel::adopt(&span, meta.headers());
    span
}

pub(crate) fn mark_failed(span: &Span) {
    span.record("otel.status_code", "error");
}

#[cfg(feature = "otel")]
mod otel {
    use opentelemetry::Context;
    use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
    use opentelemetry_sdk::propagation::TraceContextPropagator;
    use tracing::Span;
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    use crate::message::Headers;

    struct Carrier<H>(H);

    impl Injector for Carrier<&mut Headers> {
        fn set(&mut self, name: &str, value: String) {
            if !value.is_empty() {
                self.0.insert(name.to_owned(), value.into());
            }
        }
    }

    impl Extractor for Carrier<&Headers> {
        fn get(&self, name: &str) -> Option<&str> {
            self.0.get(name)?.as_str()
        }

        fn keys(&self) -> Vec<&str> {
            self.0.keys().map(String::as_str).collect()
        }
    }

    pub(super) fn inject(span: &Span, headers: &mut Headers) {
        if !span.is_disabled() {
            TraceContextPropagator::new().inject_context(&span.context(), &mut Carrier(headers));
        }
    }

    pub(super) fn adopt(span: &Span, headers: &Headers) {
        if !span.is_disabled() {
            let parent = TraceContextPropagator::new()
                .extract_with_context(&Context::new(), &Carrier(headers));
            // It fails only where no OpenTelemetry layer is installed.
            let _ = span.set_parent(parent);
        }
    }
}
