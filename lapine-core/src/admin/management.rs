//! A client for RabbitMQ's management API.

use std::time::Duration;

use futures_util::future::select_ok;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{AdminError, Result};
use crate::Settings;
use crate::report::chain;
use crate::settings::ManagementEndpoint;

/// How long a broker has to show that it is there.
pub(super) const CONTACT_TIMEOUT: Duration = Duration::from_secs(6);
/// Listing a large vhost on a busy broker is slow.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Management {
    client: reqwest::Client,
    endpoint: ManagementEndpoint,
}

/// A path under `/api/`, whose segments are encoded.
pub(super) struct Path(String);

pub(super) fn path<const N: usize>(segments: [&str; N]) -> Path {
    const KEPT: &percent_encoding::AsciiSet =
        &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    Path(segments.map(|segment| utf8_percent_encode(segment, KEPT).to_string()).join("/"))
}

/// A URL resolves the other names to the parent, which is another resource.
pub(super) fn is_addressable(name: &str) -> bool {
    !matches!(name, "." | "..")
}

impl Path {
    pub(super) fn join(self, segment: &str) -> Self {
        Self(format!("{}/{}", self.0, path([segment]).0))
    }

    pub(super) fn query(self, query: &str) -> Self {
        Self(format!("{}?{query}", self.0))
    }
}

impl Management {
    /// Logs in at whichever of `endpoints` answers first.
    pub(super) async fn connect(
        endpoints: &[ManagementEndpoint],
        settings: &Settings,
    ) -> Result<Self> {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(settings.tls_config()?)
            .connect_timeout(CONTACT_TIMEOUT)
            .redirect(redirect::Policy::none())
            // AMQP goes direct, and a proxy would see the password.
            .no_proxy()
            .build()
            .map_err(|cause| AdminError::Invalid(format!("cannot set up HTTP: {cause}")))?;
        let attempts = endpoints.iter().map(|endpoint| {
            Box::pin(Self { client: client.clone(), endpoint: endpoint.clone() }.log_in())
        });
        Ok(select_ok(attempts).await?.0)
    }

    async fn log_in(self) -> Result<Self> {
        let Self { endpoint: ManagementEndpoint { url, username, .. }, .. } = &self;
        match self.send(Method::GET, &path(["whoami"]), None, CONTACT_TIMEOUT).await {
            Ok(_) => Ok(self),
            Err(AdminError::Denied(_)) => Err(AdminError::Denied(format!(
                "the management API at {url} refused the login of user `{username}`; check the \
                 password, and that the user has a tag such as `management` (without one, use \
                 `provision --amqp-only`)"
            ))),
            Err(error) => Err(error),
        }
    }

    /// Reads a resource, which is `None` if it does not exist.
    pub(super) async fn get<T: DeserializeOwned>(&self, path: Path) -> Result<Option<T>> {
        let body = self.send(Method::GET, &path, None, REQUEST_TIMEOUT).await?;
        let parsed = body.map(|body| serde_json::from_slice(&body)).transpose();
        parsed.map_err(|cause| self.not_the_api(&path, cause))
    }

    /// Reads a list, which is empty if its owner does not exist.
    pub(super) async fn list<T: DeserializeOwned>(&self, path: Path) -> Result<Vec<T>> {
        Ok(self.get(path).await?.unwrap_or_default())
    }

    /// Reads a list, which is `None` if the user may not see it.
    pub(super) async fn list_if_allowed<T: DeserializeOwned>(
        &self,
        path: Path,
    ) -> Result<Option<Vec<T>>> {
        match self.list(path).await {
            Err(AdminError::Denied(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) async fn put(&self, path: Path, body: Value) -> Result<()> {
        let answer = self.send(Method::PUT, &path, Some(body), REQUEST_TIMEOUT).await?;
        answer.map(drop).ok_or_else(|| self.not_the_api(&path, "404 Not Found"))
    }

    /// Deletes a resource, if it exists.
    pub(super) async fn delete(&self, path: Path) -> Result<()> {
        self.send(Method::DELETE, &path, None, REQUEST_TIMEOUT).await.map(drop)
    }

    async fn send(
        &self,
        method: Method,
        Path(path): &Path,
        body: Option<Value>,
        timeout: Duration,
    ) -> Result<Option<bytes::Bytes>> {
        let ManagementEndpoint { url, username, password } = &self.endpoint;
        let base = url.as_str().trim_end_matches('/').trim_end_matches("/api");
        let resource = path.split('?').next().unwrap_or_default();
        if !resource.split('/').all(is_addressable) {
            return Err(AdminError::Invalid(format!(
                "the management API cannot address {resource}"
            )));
        }
        let attempt = || async {
            let mut request = self.client.request(method.clone(), format!("{base}/api/{path}"));
            if let Some(body) = &body {
                request = request.json(body);
            }
            let response =
                request.basic_auth(username, Some(password)).timeout(timeout).send().await?;
            Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
        };
        let answer = match attempt().await {
            // The broker may close a kept-alive connection at any time. Every request is idempotent.
            Err(cause) if !cause.is_timeout() && !cause.is_connect() => attempt().await,
            answer => answer,
        };
        let (status, body) = answer.map_err(|cause| self.unreachable(&cause))?;
        let request = format!("{method} /api/{resource}");
        match status {
            _ if status.is_success() => Ok(Some(body)),
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(AdminError::Denied(format!(
                "user `{username}` may not {request} ({}); {}",
                reason(status, &body),
                needed_for(&method, resource)
            ))),
            StatusCode::BAD_REQUEST => Err(AdminError::Failed(format!(
                "the broker refused {request}: {}",
                reason(status, &body)
            ))),
            _ => Err(AdminError::Unreachable(format!(
                "the management API at {url} answered {request} with {}; check \
                 LAPINE_MANAGEMENT_URL and the broker's log",
                reason(status, &body)
            ))),
        }
    }

    fn unreachable(&self, error: &reqwest::Error) -> AdminError {
        let root = chain(error).last().map(ToString::to_string).unwrap_or_default();
        let cause = if error.is_timeout() { "it did not answer in time" } else { &root };
        AdminError::Unreachable(format!(
            "cannot reach the management API at {}: {cause}; check that the broker runs with its \
             management plugin, and LAPINE_MANAGEMENT_URL",
            self.endpoint.url
        ))
    }

    fn not_the_api(&self, Path(path): &Path, cause: impl std::fmt::Display) -> AdminError {
        AdminError::Unreachable(format!(
            "{} does not answer as RabbitMQ's management API does (/api/{path}: {cause}); check \
             LAPINE_MANAGEMENT_URL",
            self.endpoint.url
        ))
    }
}

fn reason(status: StatusCode, body: &[u8]) -> String {
    #[derive(Deserialize)]
    struct Refusal {
        reason: String,
    }
    match serde_json::from_slice::<Refusal>(body) {
        Ok(Refusal { reason }) => reason.split_whitespace().collect::<Vec<_>>().join(" "),
        Err(_) => status.to_string(),
    }
}

fn needed_for(method: &Method, resource: &str) -> &'static str {
    match resource.split('/').next() {
        Some("vhosts" | "permissions" | "users" | "definitions") => {
            "that takes the `administrator` tag"
        }
        Some("policies") if method != Method::GET => "that takes the `policymaker` tag",
        _ => "give the user permissions in the vhost, with `rabbitmqctl set_permissions`",
    }
}
