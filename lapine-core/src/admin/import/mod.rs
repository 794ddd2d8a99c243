//! Writes a topology for what exists already.

mod export;
mod gem;
mod model;
mod yaml;

use std::collections::BTreeSet;

use lapine_topology::diff::Live;
use lapine_topology::{Diagnostic, Level, Topology, Vhost, lint};
use serde::Serialize;

use self::yaml::Place;
use super::definitions::Named;
use super::error::{AdminError, Result};
use super::management::path;
use super::site::Site;
use crate::Settings;

/// A topology made from another source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// The text of a `topology.yml` that can be provisioned as it stands.
    pub topology: String,
    /// What was left out, assumed or allowed.
    pub notes: Vec<String>,
}

/// Makes a topology of a definitions export or a Ruby lapine gem's configuration.
///
/// Errors call the source `name`. `vhost` picks one vhost of several, or names the only one.
///
/// ```
/// let export = r#"{"queues": [{"name": "mail", "durable": true}]}"#;
/// let imported = lapine::admin::import("export.json", export, Some("shop"))?;
/// assert_eq!(imported.topology, "vhosts:\n  shop:\n    queues:\n      mail: {}\n");
/// # Ok::<(), lapine::admin::AdminError>(())
/// ```
pub fn import(name: &str, text: &str, vhost: Option<&str>) -> Result<Imported, AdminError> {
    let text = text.trim_start_matches('\u{feff}');
    let mut notes = Vec::new();
    let vhosts = if text.trim_start().starts_with(['{', '[']) {
        let mut vhosts = export::parse(name, text)?.into_vhosts(vhost, &mut notes)?;
        vhosts.iter_mut().for_each(|(name, live)| export::drop_mirroring(name, live, &mut notes));
        model::vhosts(vhosts, &mut notes)
    } else {
        vec![gem::read(name, text, vhost, &mut notes)?]
    };
    finish(vhosts, notes)
}

/// Makes a topology of the vhost that the settings name, or else of every vhost that the user sees.
///
/// Of independent nodes it takes whatever any of them has.
pub async fn import_from_broker(settings: &Settings) -> Result<Imported, AdminError> {
    let chosen = settings.vhost.clone().or(settings.vhost_in_url()?);
    let mut notes = Vec::new();
    let mut vhosts: Vec<(String, Live)> = Vec::new();
    for (node, site) in Site::on_each_node(settings, "/")?.iter().enumerate() {
        for (name, live) in read_node(site, node, chosen.as_deref(), &mut notes).await? {
            match vhosts.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) => merge(known, live),
                None => vhosts.push((name, live)),
            }
        }
    }
    if vhosts.is_empty() {
        return Err(AdminError::Denied(match chosen {
            Some(name) => format!("the broker has no vhost {name:?}; check LAPINE_VHOST"),
            None => "the user sees no vhost; give it permissions in one".to_owned(),
        }));
    }
    finish(model::vhosts(vhosts, &mut notes), notes)
}

async fn read_node(
    site: &Site,
    node: usize,
    chosen: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<Vec<(String, Live)>> {
    let management = site.management().await?;
    match management.get::<export::Export>(path(["definitions"])).await {
        Ok(Some(export)) => {
            let mut vhosts = export.into_vhosts(None, notes)?;
            vhosts.retain(|(name, _)| chosen.is_none_or(|chosen| chosen == name));
            return Ok(vhosts);
        }
        // Only an administrator may export, but any management user may list.
        Ok(None) | Err(AdminError::Denied(_)) => {}
        Err(error) => return Err(error),
    }
    notes.push("left out users, permissions and parameters, which this user cannot see".to_owned());
    let names = match chosen {
        Some(name) => vec![Named { name: name.to_owned() }],
        None => management.list(path(["vhosts"]).query("columns=name")).await?,
    };
    let mut vhosts = Vec::new();
    for Named { name } in names {
        match Site::on_each_node(&site.settings, &name)?[node].read().await {
            Ok(live) => vhosts.extend(live.exists.then_some((name, live))),
            Err(AdminError::Denied(_)) if chosen.is_none() => {
                notes.push(format!("left out vhost {name}, in which this user has no permissions"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(vhosts)
}

fn merge(into: &mut Live, other: Live) {
    into.exchanges.extend(other.exchanges);
    into.queues.extend(other.queues);
    into.bindings.extend(other.bindings);
    let policies = into.policies.get_or_insert_default();
    for policy in other.policies.into_iter().flatten() {
        if !policies.iter().any(|known| known.name == policy.name) {
            policies.push(policy);
        }
    }
}

/// Writes the file, and mends whatever its own reader and linter then object to.
fn finish(mut vhosts: Vec<Vhost>, mut notes: Vec<String>) -> Result<Imported> {
    loop {
        vhosts.iter_mut().for_each(|vhost| model::drop_loose_bindings(vhost, &mut notes));
        let (text, places) = yaml::write(&vhosts);
        let mut objections = match Topology::parse("topology.yml", &text) {
            Ok(topology) => lint::check_file(&topology),
            Err(invalid) => invalid.diagnostics,
        };
        objections.retain(|objection| objection.level == Level::Error);
        let Some(first) = objections.first() else {
            let mut seen = BTreeSet::new();
            notes.retain(|note| seen.insert(note.clone()));
            return Ok(Imported { topology: text, notes });
        };
        let mut is_mended = false;
        let mut left_out = BTreeSet::new();
        for objection in &objections {
            let before = places.partition_point(|(start, _)| *start <= objection.span.start);
            let Some((_, place)) = places[..before].last() else { continue };
            let Some(note) = mend(&mut vhosts, *place, objection, &mut left_out) else { continue };
            notes.push(note);
            is_mended = true;
        }
        if !is_mended {
            return Err(AdminError::Invalid(format!(
                "this cannot be a topology: {}",
                first.message
            )));
        }
        // From the back, so that the other places stay right.
        for place in left_out.into_iter().rev() {
            match place {
                Place::Vhost(vhost) => drop(vhosts.remove(vhost)),
                Place::Exchange(vhost, at) => drop(vhosts[vhost].exchanges.remove(at)),
                Place::Queue(vhost, at) => drop(vhosts[vhost].queues.remove(at)),
                Place::Policy(vhost, at) => drop(vhosts[vhost].policies.remove(at)),
                Place::Deletion(vhost, at) => drop(vhosts[vhost].delete_queues.remove(at)),
            }
        }
    }
}

/// Allows the rule that is broken at `place`, or else marks what is there to be left out.
fn mend(
    vhosts: &mut [Vhost],
    place: Place,
    Diagnostic { rule, message, .. }: &Diagnostic,
    left_out: &mut BTreeSet<Place>,
) -> Option<String> {
    let (Place::Vhost(index)
    | Place::Exchange(index, _)
    | Place::Queue(index, _)
    | Place::Policy(index, _)
    | Place::Deletion(index, _)) = place;
    let Vhost { name: vhost, exchanges, queues, policies, delete_queues, .. } = &mut vhosts[index];
    let (subject, allow) = match place {
        Place::Vhost(_) => ("everything".to_owned(), None),
        Place::Exchange(_, at) => {
            (format!("exchange {}", exchanges[at].name), Some(&mut exchanges[at].allow))
        }
        Place::Queue(_, at) => (format!("queue {}", queues[at].name), Some(&mut queues[at].allow)),
        Place::Policy(_, at) => (format!("policy {}", policies[at].name), None),
        Place::Deletion(_, at) => (format!("the deletion of {}", delete_queues[at]), None),
    };
    match rule.zip(allow) {
        Some((rule, allow)) => (!allow.contains(&rule)).then(|| {
            allow.push(rule);
            format!("vhost {vhost}: added `allow: [{}]` to {subject}: {message}", rule.name())
        }),
        None => {
            left_out.insert(place).then(|| format!("vhost {vhost}: left out {subject}: {message}"))
        }
    }
}
