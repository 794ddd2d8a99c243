//! `lapine graph`: one drawing of a topology, printed in either of two languages.

mod dot;
mod mermaid;

use std::collections::{BTreeMap, HashMap};

use lapine_topology::layout::{BindingSpec, Destination, RPC_EXCHANGE};
use lapine_topology::{Arguments, Exchange, Queue, Role, Router, Vhost};

use super::selection::Selection;
use crate::failure::Result;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The language to print
    #[arg(long, value_enum, default_value_t)]
    format: Language,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Language {
    /// For Markdown, as GitHub and GitLab show it
    #[default]
    Mermaid,
    /// For Graphviz
    Dot,
}

/// Nodes and edges. Ids are made up, so that no name can be read as syntax.
#[derive(Default)]
struct Drawing {
    groups: Vec<Group>,
    edges: Vec<Edge>,
    next_id: usize,
}

/// A box with a title or, with none, nodes that stand free.
#[derive(Default)]
struct Group {
    id: usize,
    title: Option<String>,
    nodes: Vec<Node>,
    groups: Vec<Group>,
}

struct Node {
    id: usize,
    is_exchange: bool,
    lines: Vec<String>,
}

struct Edge {
    from: usize,
    to: usize,
    lines: Vec<String>,
    /// Taken only by messages that went nowhere else, or failed.
    is_fallback: bool,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let vhosts = args.selection.load()?.vhosts;
    let mut drawing = Drawing::default();
    for vhost in &vhosts {
        let title = (vhosts.len() > 1).then(|| format!("vhost {}", vhost.name));
        let group = Group { title, ..drawing.draw(vhost) };
        drawing.groups.push(group);
    }
    output::print(&match args.format {
        Language::Mermaid => mermaid::print(&drawing),
        Language::Dot => dot::print(&drawing),
    })
}

impl Drawing {
    fn id(&mut self) -> usize {
        self.next_id += 1;
        self.next_id
    }

    fn draw(&mut self, vhost: &Vhost) -> Group {
        let mut group = Group { id: self.id(), ..Group::default() };
        let mut ids = HashMap::new();
        let has_requests = vhost.queues.iter().any(|queue| matches!(queue.role, Role::Requests(_)));
        let exchanges = vhost.exchanges.iter().map(|e| (e.name.as_str(), e.kind.as_str()));
        for (name, kind) in exchanges.chain(has_requests.then_some((RPC_EXCHANGE, "requests"))) {
            let node = Node {
                id: self.id(),
                is_exchange: true,
                lines: vec![name.to_owned(), kind.to_owned()],
            };
            ids.insert(Destination::Exchange(name.to_owned()), node.id);
            group.nodes.push(node);
        }
        let mut services = BTreeMap::<_, Vec<_>>::new();
        for queue in &vhost.queues {
            let node = Node { id: self.id(), is_exchange: false, lines: queue_label(queue) };
            ids.insert(Destination::Queue(queue.name.to_string()), node.id);
            queue
                .service_name()
                .map_or(&mut group.nodes, |name| services.entry(name).or_default())
                .push(node);
        }
        for (service, nodes) in services {
            group.groups.push(Group {
                id: self.id(),
                title: Some(service.to_owned()),
                nodes,
                groups: Vec::new(),
            });
        }
        self.connect(vhost, &ids);
        group
    }

    fn connect(&mut self, vhost: &Vhost, ids: &HashMap<Destination, usize>) {
        let exchange = |name: &str| ids.get(&Destination::Exchange(name.to_owned())).copied();
        let mut edges = BTreeMap::<_, Vec<String>>::new();
        let mut add = |from: Option<usize>, to: Option<usize>, is_fallback: bool, line: String| {
            if let Some(ends) = from.zip(to) {
                edges
                    .entry((ends, is_fallback))
                    .or_default()
                    .extend((!line.is_empty()).then_some(line));
            }
        };
        let to_queues = vhost.queues.iter().flat_map(|queue| queue.binding_specs(&queue.name));
        for binding in vhost.exchanges.iter().flat_map(Exchange::binding_specs).chain(to_queues) {
            let BindingSpec { source, destination, key, arguments } = binding;
            add(
                exchange(&source),
                ids.get(&destination).copied(),
                false,
                binding_label(&key, &arguments),
            );
        }
        let router = Router::of(vhost);
        for Exchange { name, .. } in &vhost.exchanges {
            add(
                exchange(name),
                router.alternate_of(name).and_then(exchange),
                true,
                "unrouted".to_owned(),
            );
        }
        for queue in &vhost.queues {
            let from = ids.get(&Destination::Queue(queue.name.to_string())).copied();
            let target =
                queue.arguments.get("x-dead-letter-exchange").and_then(|name| name.as_str());
            add(from, target.and_then(exchange), true, "dead letters".to_owned());
        }
        let edge = |(((from, to), is_fallback), lines)| Edge { from, to, lines, is_fallback };
        self.edges.extend(edges.into_iter().map(edge));
    }
}

fn queue_label(queue: &Queue) -> Vec<String> {
    let role = match queue.role {
        Role::PerInstance => Some("per instance"),
        Role::Http => Some("serves HTTP"),
        Role::Plain | Role::Work | Role::Requests(_) => None,
    };
    [Some(queue.name.as_str()), role].into_iter().flatten().map(str::to_owned).collect()
}

pub(super) fn binding_label(key: &str, arguments: &Arguments) -> String {
    let arguments = arguments.iter().map(|(name, value)| match value.as_str() {
        Some(text) => format!("{name}={text}"),
        None => format!("{name}={value}"),
    });
    let key = (!key.is_empty()).then(|| key.to_owned());
    key.into_iter().chain(arguments).collect::<Vec<_>>().join(", ")
}
