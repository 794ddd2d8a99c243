//! Reads a definitions export, of a whole broker or of one vhost.

use std::collections::BTreeMap;

use lapine_topology::diff::{Live, is_mirroring};
use lapine_topology::layout::ExchangeSpec;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::admin::definitions::{BindingEntry, ExchangeEntry, Named, PolicyEntry, QueueEntry};
use crate::admin::error::{AdminError, Result};

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a definitions export")]
pub(super) struct Export {
    vhosts: Option<Vec<Named>>,
    original_vhost_name: Option<String>,
    exchanges: Option<Vec<ExchangeEntry>>,
    queues: Option<Vec<QueueEntry>>,
    bindings: Option<Vec<BindingEntry>>,
    policies: Option<Vec<PolicyEntry>>,
    users: Option<Vec<IgnoredAny>>,
    permissions: Option<Vec<IgnoredAny>>,
    topic_permissions: Option<Vec<IgnoredAny>>,
    parameters: Option<Vec<IgnoredAny>>,
    global_parameters: Option<Vec<IgnoredAny>>,
}

pub(super) fn parse(name: &str, text: &str) -> Result<Export> {
    const HOW: &str = "make one with `rabbitmqctl export_definitions`";
    let invalid =
        |cause| AdminError::Invalid(format!("{name} is not a definitions export: {cause}; {HOW}"));
    if text.trim_start().starts_with('[') {
        return Err(invalid("it is a list, and an export is an object".to_owned()));
    }
    let export: Export = serde_json::from_str(text).map_err(|cause| invalid(cause.to_string()))?;
    let Export { vhosts, exchanges, queues, bindings, policies, .. } = &export;
    if vhosts.is_none()
        && exchanges.is_none()
        && queues.is_none()
        && bindings.is_none()
        && policies.is_none()
    {
        return Err(invalid(
            "it has no vhosts, exchanges, queues, bindings or policies".to_owned(),
        ));
    }
    Ok(export)
}

impl Export {
    /// `chosen` picks one vhost of several, or names the only one.
    pub(super) fn into_vhosts(
        self,
        chosen: Option<&str>,
        notes: &mut Vec<String>,
    ) -> Result<Vec<(String, Live)>> {
        let left_out = [
            ("users", self.users),
            ("permissions", self.permissions),
            ("topic permissions", self.topic_permissions),
            ("parameters, such as shovels, limits and operator policies", self.parameters),
            ("global parameters", self.global_parameters),
        ];
        for (what, entries) in left_out {
            let count = entries.map(|entries| entries.len()).filter(|&count| count > 0);
            notes.extend(count.map(|count| format!("left out {what} ({count})")));
        }
        let mut found: BTreeMap<Option<String>, Live> = BTreeMap::new();
        for Named { name } in self.vhosts.into_iter().flatten() {
            found.entry(Some(name)).or_default();
        }
        for mut entry in self.exchanges.into_iter().flatten() {
            let live = found.entry(entry.vhost.take()).or_default();
            live.exchanges.insert(entry.name.clone(), ExchangeSpec::from(entry));
        }
        for mut entry in self.queues.into_iter().flatten() {
            found
                .entry(entry.vhost.take())
                .or_default()
                .queues
                .insert(entry.name.clone(), entry.into());
        }
        for mut entry in
            self.bindings.into_iter().flatten().filter(|entry| !entry.source.is_empty())
        {
            found.entry(entry.vhost.take()).or_default().bindings.push(entry.into());
        }
        for mut entry in self.policies.into_iter().flatten() {
            let live = found.entry(entry.vhost.take()).or_default();
            live.policies.get_or_insert_default().push(entry.into());
        }

        if found.is_empty() || found.contains_key(&None) {
            let unnamed = found.remove(&None).unwrap_or_default();
            let only = found.keys().flatten().next().filter(|_| found.len() == 1).cloned();
            let name = only.or(chosen.map(str::to_owned)).unwrap_or_else(|| {
                let name = self.original_vhost_name.unwrap_or_else(|| "/".to_owned());
                notes.push(format!(
                    "assumed the vhost name {name}, as the entries give none; set LAPINE_VHOST for another"
                ));
                name
            });
            super::merge(found.entry(Some(name)).or_default(), unnamed);
        }
        let mut vhosts: Vec<_> =
            found.into_iter().filter_map(|(name, live)| Some((name?, live))).collect();
        match (chosen, &mut vhosts[..]) {
            (None, _) => {}
            (Some(chosen), [(only, _)]) => chosen.clone_into(only),
            (Some(chosen), all) if all.iter().any(|(name, _)| name == chosen) => {
                notes.push(format!("left out every vhost but {chosen}"));
                vhosts.retain(|(name, _)| name == chosen);
            }
            (Some(chosen), all) => {
                let names: Vec<_> = all.iter().map(|(name, _)| format!("{name:?}")).collect();
                return Err(AdminError::Invalid(format!(
                    "LAPINE_VHOST names the vhost {chosen:?}, but those of the export are: {}",
                    names.join(", ")
                )));
            }
        }
        Ok(vhosts)
    }
}

/// RabbitMQ 4 refuses a policy that mirrors classic queues.
pub(super) fn drop_mirroring(vhost: &str, live: &mut Live, notes: &mut Vec<String>) {
    for policy in live.policies.iter_mut().flatten() {
        let mirroring = policy.definition.extract_if(.., |key, _| is_mirroring(key));
        let dropped: Vec<String> = mirroring.map(|(key, _)| key).collect();
        if !dropped.is_empty() {
            notes.push(format!(
                "vhost {vhost}: left out {} of policy {}, since RabbitMQ 4 refuses mirroring; a \
                 3.x broker keeps what it has",
                dropped.join(", "),
                policy.name
            ));
        }
    }
}
