//! Which vhosts of a topology the settings select, and under which names.

use lapine_topology::{Topology, Vhost};

use super::{Settings, SettingsError};

/// A vhost of the topology and its name on the broker.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deployment<'t> {
    /// What the file says of it.
    pub vhost: &'t Vhost,
    /// Its name on the broker.
    pub name: String,
}

impl Settings {
    /// The vhost that code or settings pick, or all of them if nothing does.
    pub(crate) fn deployments<'t>(
        &self,
        topology: &'t Topology,
    ) -> Result<Vec<Deployment<'t>>, SettingsError> {
        let as_written = |vhost: &'t Vhost| Deployment { vhost, name: vhost.name.to_string() };
        let find = |name: &str, asked_by: &str| {
            let vhost = topology.vhosts.iter().find(|vhost| *vhost.name == name);
            vhost.map(as_written).ok_or_else(|| {
                SettingsError(format!(
                    "{asked_by} names the vhost {name:?}, but {}",
                    describe_vhosts(topology)
                ))
            })
        };
        let in_url = self.vhost_in_url()?;
        if let (Some(in_url), Some(set)) = (&in_url, &self.vhost)
            && in_url != set
        {
            return Err(SettingsError(format!(
                "LAPINE_URL names the vhost {in_url:?} and LAPINE_VHOST names {set:?}; keep one"
            )));
        }
        let in_code =
            topology.chosen_vhost.as_ref().map(|name| find(name, "the code")).transpose()?;
        let picked = match (&topology.vhosts[..], &self.vhost, in_url) {
            ([vhost], Some(name), _) => Some(Deployment { vhost, name: name.clone() }),
            (_, Some(name), _) if in_code.is_none() => Some(find(name, "LAPINE_VHOST")?),
            (_, None, Some(name)) => Some(find(&name, "LAPINE_URL").map(|d| in_code.unwrap_or(d))?),
            _ => in_code,
        };
        Ok(picked.map_or_else(|| topology.vhosts.iter().map(as_written).collect(), |one| vec![one]))
    }

    /// The one vhost that a bus serves.
    pub fn deployment<'t>(&self, topology: &'t Topology) -> Result<Deployment<'t>, SettingsError> {
        let only = <[Deployment<'t>; 1]>::try_from(self.deployments(topology)?);
        only.map(|[deployment]| deployment).map_err(|_| {
            SettingsError(format!(
                "{}; pick one with LAPINE_VHOST, or `.vhost(…)` on the topology",
                describe_vhosts(topology)
            ))
        })
    }

    /// The vhost that the URLs name, if they name one.
    pub(crate) fn vhost_in_url(&self) -> Result<Option<String>, SettingsError> {
        if self.is_memory() {
            return Ok(None);
        }
        let mut names = self.endpoints()?.into_iter().filter_map(|endpoint| endpoint.vhost);
        let Some(first) = names.next() else { return Ok(None) };
        match names.find(|name| *name != first) {
            None => Ok(Some(first)),
            Some(other) => Err(SettingsError(format!(
                "LAPINE_URL names both the vhost {first:?} and {other:?}; keep one"
            ))),
        }
    }
}

fn describe_vhosts(topology: &Topology) -> String {
    let names: Vec<String> = topology.vhosts.iter().map(|v| format!("{:?}", *v.name)).collect();
    let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    format!("the vhosts in {} are: {names}", topology.source.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pick(file: &[&str], code: Option<&str>, set: Option<&str>, path: &str) -> String {
        let vhost = |&name: &&str| Vhost { name: name.to_owned().into(), ..Vhost::default() };
        let topology = Topology {
            vhosts: file.iter().map(vhost).collect(),
            chosen_vhost: code.map(str::to_owned),
            ..Topology::default()
        };
        let url = format!("amqp://host{path}");
        let settings = Settings { url, vhost: set.map(str::to_owned), ..Settings::default() };
        match settings.deployment(&topology) {
            Ok(Deployment { vhost, name }) => format!("{} as {name}", vhost.name),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn code_comes_before_the_setting_the_url_and_the_only_vhost() {
        assert_eq!(pick(&["a", "b"], Some("a"), Some("b"), "/b"), "a as a");
        assert_eq!(pick(&["a", "b"], None, Some("b"), ""), "b as b");
        assert_eq!(pick(&["a", "/"], None, None, "/%2f"), "/ as /");
        assert_eq!(pick(&["a"], None, None, "/"), "a as a");
    }

    #[test]
    fn the_setting_renames_an_only_vhost() {
        assert_eq!(pick(&["shop"], None, Some("staging"), "/staging"), "shop as staging");
        assert_eq!(pick(&["shop"], Some("shop"), Some("staging"), ""), "shop as staging");
    }

    #[test]
    fn a_disagreement_names_both_sides() {
        for error in [pick(&["shop"], None, None, "/x"), pick(&["a"], None, Some("shop"), "/x")] {
            assert!(error.contains("\"shop\"") && error.contains("\"x\""), "{error}");
        }
        assert!(pick(&["a", "b"], None, None, "").contains("pick one"));
    }
}
