//! `lapine route`.

use lapine_topology::layout::RPC_EXCHANGE;
use lapine_topology::wiring::Wiring;
use lapine_topology::{
    Arguments, Exchange, ExchangeKind, Hop, KeyError, Pattern, Route, Topology, Vhost, Word,
    nearest_key, quoted,
};
use serde::Serialize;

use super::selection::Selection;
use crate::failure::{Failure, Outcome, Result};
use crate::output::{BOLD, DIM, Format, escape, paint};

const MAX_MISSES: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A routing key; `{name}` stands for any one word
    key: String,
    /// The exchange that it is published to [default: each one that registers it]
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    format: Format,
}

#[derive(Default, Serialize)]
struct Report {
    key: String,
    routes: Vec<Delivery>,
    /// Filled only when there is no route.
    misses: Vec<Miss>,
    notes: Vec<String>,
}

/// One way to one queue.
#[derive(Serialize)]
struct Delivery {
    vhost: String,
    queue: String,
    service: Option<String>,
    exchange: String,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    /// `None` on the way to an alternate exchange.
    binding: Option<String>,
    arguments: Arguments,
    to: String,
}

/// A binding that does not take the key, though it comes close.
#[derive(Serialize)]
struct Miss {
    vhost: String,
    exchange: String,
    binding: String,
    to: String,
    reason: String,
    #[serde(skip)]
    closeness: usize,
}

pub(super) fn run(args: &Args) -> Result {
    let topology = args.selection.load()?;
    let report = trace(&topology, &args.key, args.exchange.as_deref())?;
    args.format.print(&report, |report| report.human(topology.vhosts.len() > 1))?;
    Ok(Outcome::findings_if(report.routes.is_empty()))
}

fn trace(topology: &Topology, text: &str, exchange: Option<&str>) -> Result<Report> {
    let key = Pattern::key(text);
    let mut report = Report { key: text.to_owned(), ..Report::default() };
    let mut refusals = Vec::new();
    for vhost in &topology.vhosts {
        let wiring = Wiring::new(&topology.grammar, vhost);
        refusals.push(report.add_routes(vhost, &wiring, &key, exchange).err());
        report.misses.extend(misses(vhost, &key, exchange));
    }
    // The key is wrong only if it is wrong in every vhost.
    let refusals: Option<Vec<KeyError>> = refusals.into_iter().collect();
    match refusals.into_iter().flatten().min_by_key(|refusal| match refusal {
        KeyError::UnknownExchange { .. } => 2,
        KeyError::Unregistered { suggestion: None, .. } => 1,
        _ => 0,
    }) {
        Some(error @ KeyError::UnknownExchange { .. }) => return Err(Failure::usage(error)),
        Some(error) => report.notes.insert(0, error.to_string()),
        None => {}
    }
    report.misses.sort_by_key(|miss| std::cmp::Reverse(miss.closeness));
    report.misses.truncate(if report.routes.is_empty() { MAX_MISSES } else { 0 });
    Ok(report)
}

impl Report {
    /// Adds where `key` goes in `vhost`. The error says why lapine would not publish it there.
    fn add_routes(
        &mut self,
        vhost: &Vhost,
        wiring: &Wiring,
        key: &Pattern,
        named: Option<&str>,
    ) -> std::result::Result<(), KeyError> {
        let registry = wiring.registry();
        let routes_from = |exchange: &str| wiring.router().routes(exchange, key, |_| true);
        if let (Ok(queue), None | Some(RPC_EXCHANGE)) = (registry.server(&self.key), named) {
            let step = Step {
                binding: Some(self.key.clone()),
                arguments: Arguments::new(),
                to: queue.to_owned(),
            };
            self.add(vhost, RPC_EXCHANGE, queue, vec![step]);
            if registry.resolve(key, named).is_err() {
                return Ok(());
            }
        }
        let (exchanges, verdict) = match (named, registry.resolve(key, named)) {
            (Some(exchange), verdict) => (vec![exchange.to_owned()], verdict.map(drop)),
            (None, Ok(entry)) => {
                (Vec::from_iter(entry.map(|entry| entry.exchange.clone())), Ok(()))
            }
            (None, Err(KeyError::Ambiguous { exchanges, .. })) => (exchanges, Ok(())),
            (None, Err(error)) => {
                // A binding that takes every key would also take every typo of a registered one.
                let is_meant =
                    |route: &Route<'_>| registry.keys().is_empty() || names_a_word(vhost, route);
                let open = vhost.exchanges.iter().filter(|e| e.keys.is_none() && !e.internal);
                let open = open
                    .map(|exchange| exchange.name.to_string())
                    .filter(|e| !routes_from(e).is_empty());
                let (meant, others): (Vec<_>, _) =
                    open.partition(|e| routes_from(e).iter().any(is_meant));
                if !others.is_empty() {
                    self.notes.push(format!(
                        "any key is taken by {}; follow it with --exchange",
                        quoted(others)
                    ));
                }
                let verdict = if meant.is_empty() { Err(error) } else { Ok(()) };
                (meant, verdict)
            }
        };
        for exchange in &exchanges {
            for route in routes_from(exchange) {
                self.add(vhost, exchange, route.queue, route.hops.iter().map(step).collect());
            }
        }
        verdict
    }

    fn add(&mut self, vhost: &Vhost, exchange: &str, queue: &str, steps: Vec<Step>) {
        self.routes.push(Delivery {
            vhost: vhost.name.to_string(),
            queue: queue.to_owned(),
            service: vhost.queue(queue).and_then(|queue| queue.service_name()).map(str::to_owned),
            exchange: exchange.to_owned(),
            steps,
        });
    }

    fn human(&self, names_vhosts: bool) -> String {
        let within = |vhost: &str| {
            if names_vhosts { format!(" in vhost {}", escape(vhost)) } else { String::new() }
        };
        let verb = if self.routes.is_empty() { "reaches no queue" } else { "reaches:" };
        let mut lines = vec![format!("{} {verb}", paint(BOLD, escape(&self.key)))];
        for Delivery { vhost, queue, service, exchange, steps } in &self.routes {
            let service = service
                .as_ref()
                .map_or("no service".to_owned(), |name| format!("service {}", escape(name)));
            let path: String = steps.iter().map(Step::human).collect();
            lines.push(format!("  {} ({service}){}", paint(BOLD, escape(queue)), within(vhost)));
            lines.push(format!("    {}", paint(DIM, escape(&format!("{exchange}{path}")))));
        }
        lines.extend(self.notes.iter().map(|note| format!("note: {}", escape(note))));
        lines.extend((!self.misses.is_empty()).then(|| "nearest bindings:".to_owned()));
        for Miss { vhost, exchange, binding, to, reason, .. } in &self.misses {
            let line = format!("  {exchange} -[{binding}]-> {to}{}: {reason}", within(vhost));
            lines.push(escape(&line).into_owned());
        }
        lines.join("\n")
    }
}

impl Step {
    fn human(&self) -> String {
        let label = match &self.binding {
            None => "alternate exchange".to_owned(),
            Some(key) => super::graph::binding_label(key, &self.arguments),
        };
        if label.is_empty() {
            format!(" -> {}", self.to)
        } else {
            format!(" -[{label}]-> {}", self.to)
        }
    }
}

fn step(hop: &Hop<'_>) -> Step {
    match *hop {
        Hop::Binding(binding) => Step {
            binding: Some(binding.key.clone()),
            arguments: binding.arguments.clone(),
            to: binding.destination.name().to_owned(),
        },
        Hop::Alternate(exchange) => {
            Step { binding: None, arguments: Arguments::new(), to: exchange.to_owned() }
        }
    }
}

/// Whether some binding on the way asks for a particular word.
fn names_a_word(vhost: &Vhost, route: &Route<'_>) -> bool {
    route.hops.iter().any(|hop| {
        let Hop::Binding(binding) = hop else { return false };
        let pattern =
            vhost.exchange(&binding.source).map(|source| source.kind.pattern(&binding.key));
        pattern.is_some_and(|pattern| {
            pattern.words().iter().any(|word| matches!(word, Word::Literal(_)))
        })
    })
}

fn misses(vhost: &Vhost, key: &Pattern, exchange: Option<&str>) -> Vec<Miss> {
    let to_queues = vhost.queues.iter().flat_map(|queue| queue.binding_specs(&queue.name));
    let bindings = to_queues.chain(vhost.exchanges.iter().flat_map(Exchange::binding_specs));
    let miss = |binding: lapine_topology::layout::BindingSpec| {
        let kind =
            vhost.exchange(&binding.source).map_or(&ExchangeKind::Direct, |source| &source.kind);
        let (closeness, reason) = closeness(&kind.pattern(&binding.key), key)?;
        let (vhost, to) = (vhost.name.to_string(), binding.destination.name().to_owned());
        Some(Miss { vhost, exchange: binding.source, binding: binding.key, to, reason, closeness })
    };
    bindings
        .filter(|binding| exchange.is_none_or(|name| name == binding.source))
        .filter_map(miss)
        .collect()
}

/// How near `binding` comes to taking `key`, and why it does not.
fn closeness(binding: &Pattern, key: &Pattern) -> Option<(usize, String)> {
    let is_shared = |word: &&Word| matches!(word, Word::Literal(_)) && key.words().contains(word);
    let shared: Vec<_> = binding.words().iter().filter(is_shared).collect();
    if binding.overlaps(key) {
        None
    } else if let Some(wider) = binding.widenings().find(|wider| wider.overlaps(key)) {
        Some((usize::MAX, format!("`*` is exactly one word; `{wider}` would match")))
    } else if let Some(respelt) = nearest_key(binding, std::iter::once(key)) {
        Some((usize::MAX - 1, format!("spelt differently; `{respelt}` would match")))
    } else {
        (!shared.is_empty()).then(|| (shared.len(), format!("shares {}", quoted(&shared))))
    }
}
