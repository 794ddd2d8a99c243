//! `lapine call` and `lapine curl`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use lapine::CallError;
use lapine::http::Body;
use lapine_topology::Registry;
use serde_json::value::RawValue;

use super::{BrokerFlags, connect, input, parse_duration};
use crate::failure::{Failure, Outcome, Result};
use crate::output::{self, escape, escape_json};
use crate::topology_file::{self, TopologyFlag};

const MAX_BODY_MEBIBYTES: u64 = 512;

/// Send a request, and print its reply
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  lapine call price.quote '{"sku": "carrot"}'"#)]
pub(crate) struct Call {
    /// A key that a queue `serves`
    key: String,
    /// The request; `-` reads stdin
    #[arg(value_name = "JSON", allow_negative_numbers = true)]
    body: String,
    /// How long to wait for the reply [default: 30s]
    #[arg(short, long, visible_alias = "timeout", value_name = "SECONDS", value_parser = parse_duration)]
    max_time: Option<Duration>,
    #[command(flatten)]
    topology: TopologyFlag,
    #[command(flatten)]
    broker: BrokerFlags,
}

impl Call {
    pub(super) async fn run(self) -> Result {
        let (topology, mut settings) = (self.topology.load()?, self.broker.settings()?);
        settings.call_timeout = self.max_time.unwrap_or(settings.call_timeout);
        let registry = Registry::new(&topology.grammar, settings.deployment(&topology)?.vhost);
        registry.server(&self.key).map_err(Failure::usage)?;
        let request = input::json_argument(&match self.body.as_str() {
            input::STDIN => input::read(Path::new(input::STDIN), MAX_BODY_MEBIBYTES)?,
            _ => self.body.into_bytes(),
        })?;
        let bus = connect(topology, settings).await?;
        let reply = bus.call_with_key::<Box<RawValue>, _>(&self.key, &request).await;
        bus.close().await;
        // Between tokens these are space, and within a string they cannot stand raw.
        output::print(&escape_json(&reply?.get().replace(['\r', '\t'], " ")))?;
        Ok(Outcome::Fine)
    }
}

/// Make an HTTP request to a service through its queue
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lapine curl amqp://users.service/users.json
  lapine curl -i -H 'Content-Type: application/json' -d '{"name": "Hazel"}' amqp://users.service/users"#)]
pub(crate) struct Curl {
    /// amqp://QUEUE/path
    url: String,
    /// The method [default: GET, or POST with --data]
    #[arg(short = 'X', long = "request", value_name = "METHOD")]
    method: Option<Method>,
    /// A header, as `Name: value`
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// The body; `@FILE` reads a file, and `@-` stdin. Several are joined with `&`
    #[arg(short, long, allow_hyphen_values = true)]
    data: Vec<String>,
    /// Print the status and the headers too
    #[arg(short, long)]
    include: bool,
    /// Exit 1, and print no body, if the status is 400 or more
    #[arg(short, long)]
    fail: bool,
    /// How long to wait for the response [default: 30s]
    #[arg(short, long, value_name = "SECONDS", value_parser = parse_duration)]
    max_time: Option<Duration>,
    /// The topology file, which only picks the vhost [default: topology.yml, if there is one]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    #[command(flatten)]
    broker: BrokerFlags,
}

impl Curl {
    pub(super) async fn run(self) -> Result {
        let request = self.request()?;
        let mut settings = self.broker.settings()?;
        settings.call_timeout = self.max_time.unwrap_or(settings.call_timeout);
        let default = Some(Path::new(topology_file::DEFAULT)).filter(|path| path.exists());
        let topology = match self.topology.as_deref().or(default) {
            Some(path) => topology_file::load(path)?,
            None => lapine::admin::empty_topology(&settings)?,
        };
        let bus = connect(topology, settings).await?;
        let response = bus.http().send(request).await;
        bus.close().await;
        let response = response?;
        if self.include {
            output::print(&head(&response))?;
        }
        if self.fail && response.status().as_u16() >= 400 {
            return Err(Failure::findings(format!("the service answered {}", response.status())));
        }
        output::print_bytes(response.body())?;
        Ok(Outcome::Fine)
    }

    fn request(&self) -> Result<Request<Body>> {
        let mut headers = HeaderMap::new();
        for (header, n) in self.headers.iter().zip(1..) {
            let parsed = header.split_once(':').and_then(|(name, value)| {
                Some((
                    HeaderName::try_from(name.trim()).ok()?,
                    HeaderValue::try_from(value.trim()).ok()?,
                ))
            });
            // It is not quoted, as it may be a credential.
            let (name, value) = parsed.ok_or_else(|| {
                Failure::usage(format!("header {n} is not of the form `Name: value`"))
            })?;
            headers.append(name, value);
        }
        let part = |data: &String| match data.strip_prefix('@') {
            Some(path) => input::read(Path::new(path), MAX_BODY_MEBIBYTES),
            None => Ok(data.clone().into_bytes()),
        };
        let body = self.data.iter().map(part).collect::<Result<Vec<_>>>()?.join(&b'&');
        let mut method = Method::GET;
        if !self.data.is_empty() {
            method = Method::POST;
            headers
                .entry(CONTENT_TYPE)
                .or_insert(HeaderValue::from_static("application/x-www-form-urlencoded"));
        }
        let request =
            Request::builder().method(self.method.clone().unwrap_or(method)).uri(&self.url);
        let mut request = request.body(Body(body.into())).map_err(|cause| {
            Failure::usage(format!("the URL is not of the form amqp://QUEUE/path: {cause}"))
        })?;
        *request.headers_mut() = headers;
        Ok(request)
    }
}

fn head(response: &Response<Body>) -> String {
    let header = |(name, value): (&HeaderName, &HeaderValue)| {
        format!("{name}: {}\n", escape(&String::from_utf8_lossy(value.as_bytes())))
    };
    format!(
        "HTTP/1.1 {}\n{}\n",
        response.status(),
        String::from_iter(response.headers().iter().map(header))
    )
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::InvalidKey(_) | CallError::InvalidRequest(_) => Self::usage(error),
            CallError::ConnectionLost(_) => Self::broker(error),
            _ => Self::findings(error),
        }
    }
}
