//! `lapine asyncapi`: a channel for each key, and an operation for each queue that receives it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lapine_topology::layout::RPC_EXCHANGE;
use lapine_topology::{
    Exchange, ExchangeKind, Pattern, Queue, Role, Router, Topology, Vhost, Word,
};
use serde_json::{Map, Value, json};

const BINDING_VERSION: &str = "0.3.0";

pub(super) fn document(topology: &Topology) -> Value {
    let mut document = Document::default();
    for vhost in &topology.vhosts {
        document.events(vhost);
        document.open_bindings(vhost);
        document.requests(vhost);
    }
    let names: Vec<_> = topology.vhosts.iter().map(|vhost| vhost.name.as_str()).collect();
    json!({
        "asyncapi": "3.0.0",
        "info": {"title": format!("Message bus: {}", names.join(", ")), "version": "1"},
        "defaultContentType": "application/json",
        "channels": document.channels.entries,
        "operations": document.operations.entries,
    })
}

#[derive(Default)]
struct Document {
    channels: Section,
    operations: Section,
}

/// Entries under ids that are unique, and that a `$ref` can hold with no escaping.
#[derive(Default)]
struct Section {
    entries: Map<String, Value>,
    uses: HashMap<String, usize>,
}

impl Section {
    fn add(&mut self, name: &str, entry: Value) -> String {
        let base = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
        let uses = self.uses.entry(base.clone()).or_default();
        let mut id = base.clone();
        while id.is_empty() || self.entries.contains_key(&id) {
            *uses += 1;
            id = format!("{base}-{}", *uses + 1);
        }
        self.entries.insert(id.clone(), entry);
        id
    }
}

impl Document {
    fn events(&mut self, vhost: &Vhost) {
        let router = Router::of(vhost);
        let queues: HashMap<_, _> = vhost.queues.iter().map(|q| (q.name.as_str(), q)).collect();
        for exchange in &vhost.exchanges {
            for key in exchange.keys.iter().flatten() {
                let pattern = Pattern::key(&key.text);
                let mut channel = channel(vhost, exchange, &pattern);
                if let Some(description) = &key.description {
                    channel["description"] = json!(description);
                }
                let id = self.channels.add(&key.text, channel);
                self.operations.add(&format!("publish.{id}"), operation("send", &id));
                let routes = router.routes(&exchange.name, &pattern, |_| true);
                for queue in BTreeSet::from_iter(routes.iter().map(|route| route.queue)) {
                    self.operations.add(&format!("{queue}.{id}"), reception(queues[queue], &id));
                }
            }
        }
    }

    /// Nobody lists the keys of an open exchange, so its bindings stand for them.
    fn open_bindings(&mut self, vhost: &Vhost) {
        let open = vhost.exchanges.iter().filter(|exchange| exchange.keys.is_none());
        let open: HashMap<_, _> = open.map(|exchange| (exchange.name.as_str(), exchange)).collect();
        let mut receivers = BTreeMap::<_, Vec<_>>::new();
        for queue in &vhost.queues {
            for binding in queue.bindings.iter().filter(|b| open.contains_key(b.source.as_str())) {
                receivers
                    .entry((binding.source.as_str(), binding.key.as_str()))
                    .or_default()
                    .push(queue);
            }
        }
        for ((exchange, key), queues) in receivers {
            let channel = channel(vhost, open[exchange], &open[exchange].kind.pattern(key));
            let id = self.channels.add(format!("{exchange}.{key}").trim_end_matches('.'), channel);
            for queue in queues {
                self.operations.add(&format!("{}.{id}", queue.name), reception(queue, &id));
            }
        }
    }

    fn requests(&mut self, vhost: &Vhost) {
        let rpc = Exchange {
            kind: ExchangeKind::Direct,
            ..Exchange::new(RPC_EXCHANGE.to_owned().into())
        };
        for queue in &vhost.queues {
            let channels = match &queue.role {
                Role::Requests(keys) => keys
                    .iter()
                    .map(|key| (key, channel(vhost, &rpc, &Pattern::literal(key))))
                    .collect(),
                Role::Http => vec![(&queue.name, http_channel(vhost, queue))],
                _ => Vec::new(),
            };
            for (name, channel) in channels {
                let id = self.channels.add(name, channel);
                let reply = json!({
                    "address": null,
                    "description": "The address in the request's `reply_to` property.",
                    "messages": {"message": {"name": format!("{name} reply")}},
                });
                let mut operation = reception(queue, &id);
                operation["reply"] = json!({"channel": channel_ref(&self.channels.add(&format!("{id}.reply"), reply))});
                self.operations.add(&format!("serve.{id}"), operation);
            }
        }
    }
}

fn channel(vhost: &Vhost, exchange: &Exchange, key: &Pattern) -> Value {
    let mut binding = json!({
        "name": *exchange.name,
        "durable": exchange.durable,
        "autoDelete": exchange.auto_delete,
        "vhost": *vhost.name,
    });
    // AsyncAPI has no name for a plugin's exchange type.
    if !matches!(exchange.kind, ExchangeKind::Plugin(_)) {
        binding["type"] = json!(exchange.kind.as_str());
    }
    let mut channel = json!({
        "address": key.to_string(),
        "messages": {"message": {"name": key.to_string()}},
        "bindings": {"amqp": {"is": "routingKey", "exchange": binding, "bindingVersion": BINDING_VERSION}},
    });
    for word in key.words() {
        if let Word::One(Some(name)) = word {
            channel["parameters"][name] = json!({"description": "One word of the routing key."});
        }
    }
    channel
}

fn http_channel(vhost: &Vhost, queue: &Queue) -> Value {
    let binding = json!({"name": *queue.name, "durable": queue.durable, "vhost": *vhost.name});
    json!({
        "address": *queue.name,
        "description": "HTTP over AMQP.",
        "messages": {"message": {"name": "HTTP request"}},
        "bindings": {"amqp": {"is": "queue", "queue": binding, "bindingVersion": BINDING_VERSION}},
    })
}

fn channel_ref(id: &str) -> Value {
    json!({"$ref": format!("#/channels/{id}")})
}

fn operation(action: &str, channel: &str) -> Value {
    let message = json!({"$ref": format!("#/channels/{channel}/messages/message")});
    json!({"action": action, "channel": channel_ref(channel), "messages": [message]})
}

fn reception(queue: &Queue, channel: &str) -> Value {
    let mut operation = operation("receive", channel);
    operation["summary"] = json!(format!("Received on the queue {}.", queue.name));
    if let Some(service) = queue.service_name() {
        operation["tags"] = json!([{"name": service}]);
    }
    operation
}
