//! The lint rules that need only the topology file.

mod bindings;
mod keys;
mod stem;

use std::time::Duration;

use crate::diagnostic::Diagnostic;
use crate::layout::short_duration;
use crate::model::{Queue, Role, Topology};
use crate::rule::Rule;
use crate::source::Span;

/// How long RabbitMQ waits by default for an acknowledgement before it closes the channel.
const CONSUMER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Checks the keys, bindings and queues of a file. Findings come in the file's order.
///
/// ```
/// use lapine_topology::{Rule, Topology, lint};
///
/// let text = "vhosts: {shop: {exchanges: {events: {keys: [order.paid]}}}}";
/// let findings = lint::check_file(&Topology::parse("topology.yml", text)?);
/// assert_eq!(findings[0].rule, Some(Rule::UnsubscribedKey));
/// # Ok::<(), lapine_topology::InvalidTopology>(())
/// ```
pub fn check_file(topology: &Topology) -> Vec<Diagnostic> {
    let mut findings = Findings::default();
    for vhost in &topology.vhosts {
        keys::check_grammar(&topology.grammar, vhost, &mut findings);
        keys::check_similar(vhost, &mut findings);
        let arrivals = keys::follow(vhost, &mut findings);
        bindings::check(&topology.grammar, vhost, &arrivals, &mut findings);
        vhost.queues.iter().for_each(|queue| check_timeout(queue, &mut findings));
    }
    let Findings(mut found) = findings;
    found.sort_by_key(|finding| finding.span.start);
    found.dedup();
    found
}

#[derive(Default)]
struct Findings(Vec<Diagnostic>);

impl Findings {
    fn add(&mut self, rule: Rule, allow: &[Rule], span: &Span, message: String, help: String) {
        if !allow.contains(&rule) {
            self.0.push(Diagnostic::of_rule(rule, span, message).help(help));
        }
    }
}

/// The last prefetched message waits for every round of handler calls before its own.
fn check_timeout(queue: &Queue, findings: &mut Findings) {
    let own_limit = queue.arguments.get("x-consumer-timeout").and_then(|millis| millis.as_u64());
    let limit = own_limit.map_or(CONSUMER_TIMEOUT, Duration::from_millis);
    let wait = queue.timeout * u32::from(queue.prefetch.div_ceil(queue.concurrency));
    if wait <= limit || !matches!(queue.role, Role::Work | Role::PerInstance) {
        return;
    }
    let message = format!(
        "a message of `{}` can stay unacknowledged for {}, and the broker closes the channel after {}",
        queue.name,
        short_duration(wait),
        short_duration(limit),
    );
    let help = match limit.as_millis() / queue.timeout.as_millis() * u128::from(queue.concurrency) {
        0 => "lower `timeout`, or raise the argument `x-consumer-timeout`".to_owned(),
        prefetch => format!("write `prefetch: {prefetch}`, or lower `timeout`"),
    };
    findings.add(Rule::ConsumerTimeout, &queue.allow, &queue.name.span, message, help);
}
