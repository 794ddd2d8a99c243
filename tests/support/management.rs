//! RabbitMQ's management API, reached without any of lapine's code.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::Url;
use serde_json::{Value, json};

use crate::{Broker, DEADLINE};

/// A client of the management API. Paths follow `/api/`, with each name [`escape`]d.
#[derive(Clone)]
pub struct Management {
    http: reqwest::Client,
    url: String,
    username: String,
    password: String,
}

/// A name as one segment of a URL's path.
pub fn escape(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

impl Management {
    pub(crate) fn new(broker: &Broker) -> Self {
        // It fails if a provider is installed already, which serves as well.
        #[expect(deprecated, reason = "ring is the one TLS stack in the tree")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // An idle connection would belong to the runtime that opened it, and `Drop` uses another.
        let http = reqwest::Client::builder().pool_max_idle_per_host(0).tls_certs_only([]);
        let amqp = Url::parse(broker.url()).expect("a valid LAPINE_TEST_URL");
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Self {
            http: http.no_proxy().timeout(DEADLINE).build().unwrap(),
            url: broker.management_url().to_owned(),
            username: decode(amqp.username()),
            password: decode(amqp.password().unwrap_or_default()),
        }
    }

    /// Any request. It gives the status and the body, which is `null` unless it is JSON.
    pub async fn send(
        &self,
        method: &str,
        path: &str,
        body: Option<Value>,
    ) -> reqwest::Result<(u16, Value)> {
        let request =
            self.http.request(method.parse().unwrap(), format!("{}/api/{path}", self.url));
        let mut request = request.basic_auth(&self.username, Some(&self.password));
        if let Some(body) = body {
            request = request.json(&body);
        }
        let response = request.send().await?;
        Ok((response.status().as_u16(), response.json().await.unwrap_or_default()))
    }

    /// A GET that must succeed.
    pub async fn get(&self, path: &str) -> Value {
        self.succeed("GET", path, None).await
    }

    /// A GET of something that may not exist.
    pub async fn find(&self, path: &str) -> Option<Value> {
        match self.send("GET", path, None).await.unwrap() {
            (200, body) => Some(body),
            (404, _) => None,
            (status, body) => panic!("GET {path} gave {status}: {body}"),
        }
    }

    /// A PUT that must succeed.
    pub async fn put(&self, path: &str, body: Value) {
        self.succeed("PUT", path, Some(body)).await;
    }

    /// A POST that must succeed.
    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.succeed("POST", path, Some(body)).await
    }

    /// A DELETE that must succeed.
    pub async fn delete(&self, path: &str) {
        self.succeed("DELETE", path, None).await;
    }

    /// A new user with these comma-separated tags, and no permissions.
    pub async fn user(&self, tags: &str) -> User {
        let (name, password) = (crate::unique("user"), crate::unique("password"));
        self.put(&format!("users/{name}"), json!({"password": password, "tags": tags})).await;
        User { name, password, management: self.clone() }
    }

    /// Deletes from a `Drop`. The thing may be gone already, and so may its broker.
    pub(crate) fn discard(&self, path: &str) {
        crate::wait::finish(async { drop(self.send("DELETE", path, None).await) });
    }

    async fn succeed(&self, method: &str, path: &str, body: Option<Value>) -> Value {
        let (status, body) = self.send(method, path, body).await.unwrap();
        assert!((200..300).contains(&status), "{method} {path} gave {status}: {body}");
        body
    }
}

/// A user of the broker, removed on drop.
pub struct User {
    /// It needs no escaping.
    pub name: String,
    /// It needs no escaping.
    pub password: String,
    management: Management,
}

impl User {
    /// Gives the user these three patterns on a vhost.
    pub async fn permit(&self, vhost: &str, configure: &str, write: &str, read: &str) {
        let path = format!("permissions/{}/{}", escape(vhost), self.name);
        let patterns = json!({"configure": configure, "write": write, "read": read});
        self.management.put(&path, patterns).await;
    }
}

impl Drop for User {
    fn drop(&mut self) {
        self.management.discard(&format!("users/{}", self.name));
    }
}
