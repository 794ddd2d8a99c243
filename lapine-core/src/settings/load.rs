//! Reads settings from `lapine.toml` and the environment.

use std::path::Path;
use std::time::Duration;

use config::{Config, ConfigError, Environment, File, FileFormat, Source, Value, ValueKind};

use super::{LONGEST_WAIT, Nodes, Settings, SettingsError};

const FILE: &str = "lapine.toml";

type Setter = fn(&mut Settings, String) -> Result<(), String>;

macro_rules! fields {
    ($($field:ident: $parse:expr,)*) => {
        const FIELDS: &[(&str, Setter)] = &[$((stringify!($field), |settings, text| {
            settings.$field = $parse(text)?;
            Ok(())
        }),)*];
    };
}

fields! {
    url: Ok::<_, String>,
    management_url: optional,
    username: optional,
    password: optional,
    vhost: optional,
    nodes: nodes,
    app_id: optional,
    tls_ca: optional,
    tls_cert: optional,
    tls_key: optional,
    heartbeat: duration,
    connect_timeout: duration,
    publish_timeout: duration,
    call_timeout: duration,
    shutdown_grace: duration,
    max_in_flight: count,
    max_in_flight_bytes: count,
    max_request_bytes: count,
}

impl Settings {
    /// The defaults, then `lapine.toml` if the working directory has one, then the environment.
    pub fn load() -> Result<Self, SettingsError> {
        Self::load_from(Path::new(FILE), Environment::with_prefix("LAPINE"))
    }

    fn load_from(path: &Path, environment: Environment) -> Result<Self, SettingsError> {
        let file = File::from(path).format(FileFormat::Toml).required(false);
        let in_file = Config::builder().add_source(file).build().and_then(|c| c.collect());
        let in_file = in_file.map_err(|error| unreadable(path, &error))?;
        let in_environment = (environment.ignore_empty(true).collect())
            .map_err(|_| SettingsError("a LAPINE_… variable is not valid UTF-8".to_owned()))?;

        let mut settings = Self::default();
        let mut problems = Vec::new();
        for (name, value) in in_file {
            let place = format!("`{}` in {}", name.escape_debug(), path.display());
            let result = setter(&name).ok_or_else(|| unknown(&name));
            let result = result.and_then(|set| set(&mut settings, text(value)?));
            problems.extend(result.err().map(|cause| format!("{place}: {cause}")));
        }
        // Other tools' LAPINE_… variables, such as the macros' own, are no concern of ours.
        for (name, value) in in_environment {
            let result = setter(&name).map(|set| set(&mut settings, text(value)?));
            let problem = result.and_then(Result::err);
            problems
                .extend(problem.map(|cause| format!("LAPINE_{}: {cause}", name.to_uppercase())));
        }
        problems.sort();
        if problems.is_empty() { Ok(settings) } else { Err(SettingsError(problems.join("\n"))) }
    }
}

fn setter(name: &str) -> Option<Setter> {
    FIELDS.iter().find(|(field, _)| *field == name).map(|&(_, set)| set)
}

fn unknown(name: &str) -> String {
    match lapine_topology::nearest(name, FIELDS.iter().map(|(field, _)| field)) {
        Some(field) => format!("no such setting; did you mean `{field}`?"),
        None => "no such setting".to_owned(),
    }
}

/// Keeps the parser's place and reason. The line that it quotes between them may hold a password.
fn unreadable(path: &Path, error: &ConfigError) -> SettingsError {
    let report = match error {
        ConfigError::FileParse { cause, .. } => cause.to_string(),
        other => other.to_string(),
    };
    let is_quote = |line: &&str| line.contains(" |");
    let lines: Vec<&str> = report.lines().filter(|line| !is_quote(line)).collect();
    SettingsError(format!("cannot read {}: {}", path.display(), lines.join(": ")))
}

fn text(value: Value) -> Result<String, String> {
    match value.kind {
        ValueKind::Array(items) => {
            Ok(items.into_iter().map(text).collect::<Result<Vec<_>, _>>()?.join(","))
        }
        ValueKind::Table(_) => Err("expected one value, not a table".to_owned()),
        scalar => Ok(scalar.to_string()),
    }
}

fn optional<T: From<String>>(text: String) -> Result<Option<T>, String> {
    Ok(Some(text.into()))
}

fn nodes(text: String) -> Result<Nodes, String> {
    match text.trim().to_lowercase().as_str() {
        "cluster" => Ok(Nodes::Cluster),
        "independent" => Ok(Nodes::Independent),
        _ => Err(format!("{text:?} is neither `cluster` nor `independent`")),
    }
}

fn duration(text: String) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text.trim()).ok();
    duration.filter(|duration| !duration.is_zero() && *duration <= LONGEST_WAIT).ok_or_else(|| {
        format!("{text:?} is not a duration above zero with a unit, such as `30s` or `500ms`")
    })
}

fn count(text: String) -> Result<u32, String> {
    let count = text.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| format!("{text:?} is not a whole number from 1 to {}", u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(file: &str, variables: &[(&str, &str)]) -> Result<Settings, String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(FILE);
        std::fs::write(&path, file).unwrap();
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
        let environment = Environment::with_prefix("LAPINE").source(Some(variables.collect()));
        Settings::load_from(&path, environment).map_err(|error| error.to_string())
    }

    #[test]
    fn the_environment_beats_the_file_which_beats_the_defaults() {
        let file = "url = ['amqp://a', 'amqp://b']\nheartbeat = '3s'\nvhost = 'file'\n";
        let variables = [("LAPINE_VHOST", "env"), ("LAPINE_URL", ""), ("LAPINE_TOPOLOGY", "x")];
        let settings = load(file, &variables).unwrap();
        assert_eq!(settings.url, "amqp://a,amqp://b");
        assert_eq!(settings.heartbeat, Duration::from_secs(3));
        assert_eq!(settings.vhost.as_deref(), Some("env"));
        assert_eq!(settings.publish_timeout, Duration::from_secs(30));
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let settings = load("\u{feff}vhost = 'shop'\r\nmax_in_flight = 7\r\n", &[]).unwrap();
        assert_eq!((settings.vhost.as_deref(), settings.max_in_flight), (Some("shop"), 7));
    }

    #[test]
    fn a_password_stays_as_typed() {
        let settings = load("", &[("LAPINE_PASSWORD", "007 %40,true")]).unwrap();
        assert_eq!(settings.password.as_deref(), Some("007 %40,true"));
    }

    #[test]
    fn every_problem_is_reported_with_its_place() {
        let error = load("hartbeat = '3s'\ncall_timeout = 30", &[("LAPINE_NODES", "many")]);
        let error = error.unwrap_err();
        assert!(error.contains("did you mean `heartbeat`?"), "{error}");
        assert!(error.contains("\"30\" is not a duration"), "{error}");
        assert!(error.contains("LAPINE_NODES: \"many\""), "{error}");
    }

    #[test]
    fn a_syntax_error_gives_the_line_and_not_the_password_on_it() {
        let error = load("vhost = 'a'\npassword = hunter2\n", &[]).unwrap_err();
        assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
    }
}
