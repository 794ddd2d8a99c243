//! Broker URLs, taken apart.
//!
//! An error here never quotes a URL: in one that does not parse, any part may be the password.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

use super::{Settings, SettingsError};

const AMQP_PORT: u16 = 5672;
const AMQPS_PORT: u16 = 5671;
const ESCAPING: &str = "if the password holds `@`, `/`, `?`, `#` or `,`, percent-encode it or set \
                        LAPINE_PASSWORD instead";

/// One broker address and the credentials for it. It displays without them.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) uses_tls: bool,
    pub(crate) username: String,
    pub(crate) password: String,
    /// The vhost that the URL names.
    pub(super) vhost: Option<String>,
    /// Whether the client certificate logs in, by `?auth_mechanism=external`.
    pub(crate) logs_in_by_certificate: bool,
}

/// The management API of one [`Endpoint`].
#[cfg(feature = "admin")]
#[derive(Clone)]
pub(crate) struct ManagementEndpoint {
    /// It holds no credentials, so it is safe to print.
    pub(crate) url: Url,
    pub(crate) username: String,
    pub(crate) password: String,
}

impl Settings {
    /// The addresses in `url`; at least one.
    pub(crate) fn endpoints(&self) -> Result<Vec<Endpoint>, SettingsError> {
        let endpoint = |url: Url| {
            let uses_tls = url.scheme() == "amqps";
            let or_guest = |setting: &Option<String>, in_url: Option<&str>| {
                setting.clone().unwrap_or_else(|| decode(in_url.unwrap_or("guest")))
            };
            let vhost = url.path().strip_prefix('/').filter(|name| !name.is_empty());
            Endpoint {
                host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
                port: url.port().unwrap_or(if uses_tls { AMQPS_PORT } else { AMQP_PORT }),
                uses_tls,
                username: or_guest(&self.username, Some(url.username()).filter(|u| !u.is_empty())),
                password: or_guest(&self.password, url.password()),
                vhost: vhost.map(decode),
                logs_in_by_certificate: url.query_pairs().any(|(name, value)| {
                    name == "auth_mechanism" && value.eq_ignore_ascii_case("external")
                }),
            }
        };
        Ok(parse_list("LAPINE_URL", &self.url, "amqp")?.into_iter().map(endpoint).collect())
    }

    /// The management API of each of [`Self::endpoints`], in the same order.
    #[cfg(feature = "admin")]
    pub(crate) fn management_endpoints(&self) -> Result<Vec<ManagementEndpoint>, SettingsError> {
        let endpoints = self.endpoints()?;
        let urls = match &self.management_url {
            Some(list) => parse_list("LAPINE_MANAGEMENT_URL", list, "http")?,
            None => endpoints.iter().map(usual_management_url).collect::<Result<_, _>>()?,
        };
        if urls.len() != endpoints.len() {
            return Err(SettingsError(format!(
                "LAPINE_URL has {} addresses and LAPINE_MANAGEMENT_URL has {}; give one for each",
                endpoints.len(),
                urls.len()
            )));
        }
        let management = |(mut url, endpoint): (Url, Endpoint)| {
            let (username, password) = match url.password() {
                Some(password) => (decode(url.username()), decode(password)),
                None => (endpoint.username, endpoint.password),
            };
            // Both fail only for a URL with no host.
            let _ = (url.set_username(""), url.set_password(None));
            ManagementEndpoint { url, username, password }
        };
        Ok(urls.into_iter().zip(endpoints).map(management).collect())
    }
}

/// Beside any other AMQP port, the usual management port could be another broker's.
#[cfg(feature = "admin")]
fn usual_management_url(endpoint: &Endpoint) -> Result<Url, SettingsError> {
    let host = endpoint.host_in_url();
    let url = match (endpoint.uses_tls, endpoint.port) {
        (false, AMQP_PORT) => format!("http://{host}:15672").parse().ok(),
        (true, AMQPS_PORT) => format!("https://{host}:15671").parse().ok(),
        _ => None,
    };
    url.ok_or_else(|| {
        SettingsError(format!(
            "{endpoint} is not on the standard port, so its management API cannot be guessed; set \
             LAPINE_MANAGEMENT_URL, such as http://{host}:15672"
        ))
    })
}

fn parse_list(variable: &str, list: &str, scheme: &str) -> Result<Vec<Url>, SettingsError> {
    let parse = |text: &str| {
        let url = Url::parse(text).map_err(|cause| cause.to_string())?;
        if url.scheme().strip_suffix('s').unwrap_or(url.scheme()) != scheme || !url.has_host() {
            return Err(format!("it must start with {scheme}:// or {scheme}s:// and a host"));
        }
        // A raw `/` in a password ends the host early, and leaves the real `@` in the path.
        let is_whole = url.password().is_some() && url.port().is_some();
        if !is_whole && url[url::Position::BeforePath..].contains('@') {
            return Err("it has an `@` after the host; in a vhost, write that as %40".to_owned());
        }
        Ok(url)
    };
    let texts: Vec<&str> = list.trim().trim_end_matches(',').split(',').map(str::trim).collect();
    let invalid = |position: usize, cause: String| {
        let place = if texts.len() > 1 { format!("address {position} of ") } else { String::new() };
        SettingsError(format!("{place}{variable} is not a valid URL: {cause} ({ESCAPING})"))
    };
    texts.iter().zip(1..).map(|(text, n)| parse(text).map_err(|cause| invalid(n, cause))).collect()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Endpoint {
    fn host_in_url(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.uses_tls { "amqps" } else { "amqp" };
        write!(f, "{scheme}://{}:{}", self.host_in_url(), self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(url: &str) -> Settings {
        Settings { url: url.to_owned(), ..Settings::default() }
    }

    #[test]
    fn a_list_gives_each_address_with_its_defaults() {
        let endpoints = at(" amqp://a , amqps://u:p%40ss@[::1]/%2F,").endpoints().unwrap();
        let shown: Vec<_> = endpoints.iter().map(Endpoint::to_string).collect();
        assert_eq!(shown, ["amqp://a:5672", "amqps://[::1]:5671"]);
        assert_eq!(
            (endpoints[0].username.as_str(), endpoints[0].vhost.as_deref()),
            ("guest", None)
        );
        assert_eq!(endpoints[1].password, "p@ss");
        assert_eq!(endpoints[1].vhost.as_deref(), Some("/"));
    }

    #[test]
    fn no_part_of_an_unescaped_password_is_shown() {
        for password in ["hunter/x", "4242/hunter", "a@hunter/x", "4242#hunter", "4242,hunter"] {
            let settings = at(&format!("amqp://user:{password}@host/shop"));
            let shown = format!("{} {settings:?}", settings.endpoints().err().unwrap());
            assert!(!shown.contains("hunter") && !shown.contains("4242"), "{shown}");
        }
    }

    #[cfg(feature = "admin")]
    #[test]
    fn the_management_url_is_guessed_only_beside_the_standard_port() {
        let guess = |url| at(url).management_endpoints().map(|all| all[0].url.to_string());
        assert_eq!(guess("amqp://u:p@host").unwrap(), "http://host:15672/");
        assert_eq!(guess("amqps://host").unwrap(), "https://host:15671/");
        assert!(
            guess("amqp://host:5673").unwrap_err().to_string().contains("LAPINE_MANAGEMENT_URL")
        );
    }
}
