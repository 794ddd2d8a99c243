//! Three ways to test a service, from the quickest to the most real.

use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, StatusCode};
use lapine::testing::TestBroker;
use lapine::{Bus, State};
use tower::ServiceExt;

use super::app::{self, Mailer, UserRegistered};

async fn register(bus: &Bus, email: &str) {
    let body = Body::from(serde_json::json!({ "email": email }).to_string());
    let request = Request::post("/users").header("content-type", "application/json").body(body);
    let response = app::routes(bus.publisher()).oneshot(request.unwrap()).await.unwrap();
    assert_eq!(response.status(), StatusCode::ACCEPTED);
}

#[tokio::test]
async fn a_handler_is_an_ordinary_function() {
    let mailer = Mailer::default();
    let user = UserRegistered { email: "hazel@example.com".to_owned() };
    app::welcome(user, State(mailer.clone())).await.unwrap();
    assert_eq!(*mailer.sent.lock().await, ["hazel@example.com"]);
}

#[tokio::test]
async fn in_memory_a_good_address_is_welcomed_and_a_bad_one_is_parked() {
    let (bus, mailer) = (Bus::in_memory(lapine::topology!()), Mailer::default());
    let _running = app::consumers(&bus, mailer.clone()).start().await.unwrap();

    register(&bus, "hazel@example.com").await;
    register(&bus, "fiver").await;
    bus.idle().await;

    assert_eq!(*mailer.sent.lock().await, ["hazel@example.com"]);
    assert_eq!(bus.parked("signups.welcome")[0].error(), Some("the address has no @"));
}

#[tokio::test]
async fn on_rabbitmq_a_user_is_welcomed() {
    let broker = TestBroker::start(lapine::topology!()).await;
    let (bus, mailer) = (broker.bus().await, Mailer::default());
    let running = app::consumers(&bus, mailer.clone()).start().await.unwrap();

    register(&bus, "hazel@example.com").await;

    let welcomed = async {
        while mailer.sent.lock().await.is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(10), welcomed).await.expect("no welcome was sent");
    running.shutdown().await;
}
