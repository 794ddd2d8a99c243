use axum::Router;
use axum::body::Bytes;
use axum::extract::Request;
use axum::response::{AppendHeaders, IntoResponse};
use axum::routing::{any, get};
use http::{HeaderValue, Method, StatusCode};
use http_body_util::Full;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use lapine::CallError;
use tower::ServiceExt;

use crate::fixture::{Backend, Fixture, header, millis, on_both, shop, shop_edited};

async fn echo(request: Request) -> impl IntoResponse {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let names =
        ["authorization", "content-type", "content-length", "x-many", "x-latin", "path", "cc"];
    let headers = names.map(|name| head.headers.get_all(name).iter().collect::<Vec<_>>());
    let seen = format!("{} {} {headers:?}\n", head.method, head.uri);
    let cookies = AppendHeaders([("set-cookie", "a=1"), ("set-cookie", "b=2, c"), ("x-empty", "")]);
    (StatusCode::CREATED, cookies, [seen.as_bytes(), &body].concat())
}

async fn boom() {
    panic!("a secret")
}

pub(crate) fn app() -> Router {
    Router::new()
        .route("/", get(async || "home"))
        .route("/echo/{*rest}", any(echo))
        .route("/nothing", get(async || StatusCode::NO_CONTENT))
        .route("/json", any(async |value: axum::Json<serde_json::Value>| value))
        .route("/large", get(async || vec![0_u8; 2000]))
        .route("/panic", get(boom))
        .route("/slow", get(std::future::pending::<()>))
}

fn comparable(status: StatusCode, mut headers: http::HeaderMap, body: &[u8]) -> String {
    headers.remove("date");
    if status == StatusCode::NO_CONTENT {
        headers.remove("content-length");
    }
    let mut headers: Vec<_> = headers.iter().collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    format!("{status} {headers:?} {}", body.escape_ascii())
}

on_both! {
    async fn a_router_answers_as_it_does_over_tcp(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["users"])).await;
        let _running = fixture.bus.service("users").http(app()).start().await.unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, app()).into_future());
        #[allow(deprecated, reason = "reqwest wants a TLS provider, even for plain HTTP")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let tcp = reqwest::Client::builder().no_proxy().build().unwrap();

        let binary: Vec<u8> = (0..=255).cycle().take(300_000).collect();
        type Headers<'a> = &'a [(&'a str, &'a [u8])];
        let table: [(&str, &str, Headers<'_>, &[u8]); 16] = [
            ("GET", "", &[], b""),
            ("GET", "/?", &[], b""),
            ("HEAD", "/", &[], b""),
            ("POST", "/", &[], b""),
            ("GET", "/missing", &[], b""),
            ("GET", "/nothing", &[], b""),
            ("GET", "/echo/a%20b/%2F//c?q=1?2&r=%C3%A9&r", &[("authorization", b"Bearer t")], b""),
            ("GET", "/echo/body", &[], b"a GET with a body"),
            ("PUT", "/echo/binary", &[("content-type", b"image/png")], &binary),
            ("PATCH", "/echo/many", &[("x-many", b"1"), ("x-many", b"2, 3"), ("x-many", b"1")], b"x"),
            ("DELETE", "/echo/latin", &[("x-latin", b"caf\xe9")], b""),
            ("PURGE", "/echo/reserved", &[("path", b"/elsewhere"), ("cc", b"someone")], b""),
            ("OPTIONS", "/echo/options", &[], b""),
            ("POST", "/json", &[("content-type", b"application/json")], r#"{"é":[1]}"#.as_bytes()),
            ("POST", "/json", &[("content-type", b"application/json")], b"{"),
            ("POST", "/json", &[], b"{}"),
        ];
        for (method, path, headers, body) in table {
            let method: Method = method.parse().unwrap();
            let mut by_tcp = tcp.request(method.clone(), format!("http://{address}{path}")).body(body.to_vec());
            let mut by_amqp = fixture.bus.http().request(method.clone(), format!("amqp://users.service{path}"));
            for &(name, value) in headers {
                by_tcp = by_tcp.header(name, HeaderValue::from_bytes(value).unwrap());
                by_amqp = by_amqp.header(name, value);
            }
            let by_tcp = by_tcp.send().await.unwrap();
            let by_tcp = comparable(by_tcp.status(), by_tcp.headers().clone(), &by_tcp.bytes().await.unwrap());
            let (head, answer) = by_amqp.body(body.to_vec()).await.unwrap().into_parts();
            assert_eq!(comparable(head.status, head.headers, &answer), by_tcp, "{method} {path}");
        }
    }

    async fn faults_are_statuses_and_the_server_carries_on(backend: Backend) {
        let topology = shop_edited(&["users"], &[("serves: http", "serves: http, timeout: 300ms")]);
        let fixture = Fixture::tuned(backend, topology, |s| s.max_request_bytes = 1000).await;
        let _running = fixture.bus.service("users").http(app()).start().await.unwrap();
        let http = fixture.bus.http();

        let panicked = http.get("amqp://users.service/panic").await.unwrap();
        assert_eq!((panicked.status().as_u16(), &*panicked.body().text()), (500, "Internal Server Error"));
        assert_eq!(http.get("amqp://users.service/slow").await.unwrap().status(), 504);
        assert_eq!(http.get("amqp://users.service/large").await.unwrap().status(), 500);
        assert_eq!(http.post("amqp://users.service/echo/x").body(vec![0; 1001]).await.unwrap().status(), 413);
        let hurried = http.get("amqp://users.service/slow").timeout(millis(50)).await;
        assert!(matches!(hurried, Err(CallError::TimedOut { .. })), "{hurried:?}");
        assert!(matches!(http.get("amqp://nobody/").await, Err(CallError::NoQueue { .. })));
        for url in ["http://users.service/", "/users", "amqp://users.service/a b", "amqp://u:p@users.service/"] {
            assert!(matches!(http.get(url).await, Err(CallError::InvalidRequest(_))), "{url}");
        }
        let json = http.put("amqp://users.service/json").json(&[1, 2]).await.unwrap();
        assert_eq!(json.body().json::<Vec<u8>>().unwrap(), [1, 2]);
    }

    async fn the_client_takes_tower_layers_and_servers_share_the_load(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["users"])).await;
        let server = |name: &'static str| fixture.bus.service("users").http(Router::new().fallback(async move || name));
        let _running = (server("one").start().await.unwrap(), server("other").start().await.unwrap());
        let client = tower::ServiceBuilder::new().concurrency_limit(2).service(fixture.bus.http());
        let mut answers = std::collections::BTreeSet::new();
        for _ in 0..10 {
            let request = http::Request::get("amqp://users.service/").body(Full::<Bytes>::default()).unwrap();
            answers.insert(client.clone().oneshot(request).await.unwrap().body().text().into_owned());
        }
        assert_eq!(Vec::from_iter(answers), ["one", "other"]);
    }
}

#[tokio::test]
async fn a_malformed_or_oversized_request_from_another_client_gets_a_status() {
    let fixture =
        Fixture::tuned(Backend::RabbitMq, shop(&["users"]), |s| s.max_request_bytes = 1000).await;
    let _running = fixture.bus.service("users").http(app()).start().await.unwrap();
    let client = fixture.client();
    client.declare_queue("replies", FieldTable::default()).await;
    for (method, name, path, size, status) in [
        (None, "path", "/", 0, 400),
        (Some("G T"), "path", "/", 0, 400),
        (Some("GET"), "no-path", "/", 0, 400),
        (Some("GET"), "path", "a b", 0, 400),
        (Some("GET"), "path", "/", 1001, 413),
        (Some("GET"), "path", "/", 0, 200),
    ] {
        let mut headers = FieldTable::default();
        headers.insert(name.into(), AMQPValue::LongString(path.into()));
        let properties =
            BasicProperties::default().with_reply_to("replies".into()).with_headers(headers);
        let properties =
            method.into_iter().fold(properties, |p, method| p.with_type(method.into()));
        client.publish_with("", "users.service", vec![0; size], properties).await;
        let reply = client.take("replies").await;
        assert_eq!(
            header(&reply, "X-AMQP-HTTP-Status"),
            Some(&AMQPValue::LongLongInt(status)),
            "{method:?} {path}"
        );
    }
}
