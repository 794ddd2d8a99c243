use lapine::{BrokerError, Bus, ConnectError, Raw, Settings, StartError, consumer, handlers};
use support::{Broker, free_port, unique};

use crate::fixture::{Backend, Fixture, assert_mentions, millis, on_both, shop, shop_edited};
use crate::shop::{Probe, StockLow, billing, mail};

#[consumer("order.created", queue = "billing.orders")]
async fn billing_twice(_: Raw) {}

#[consumer("order.paid", queue = "mail.orders")]
async fn paid_only(_: Raw) {}

on_both! {
    async fn handlers_register_themselves(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["stock"])).await;
        let probe = Probe::succeeding();
        let _running = fixture.bus.service("stock").state(probe.clone()).start().await.unwrap();
        fixture.bus.publisher().publish(&StockLow { region: "eu".into(), id: 4 }).await.unwrap();
        assert_eq!(probe.ids(1).await, [4]);
    }

    async fn every_fault_in_the_code_is_reported_at_once(backend: Backend) {
        let bus = Fixture::new(backend, shop(&["billing", "mail", "pricing", "users"])).await;
        let refusal = async |service: lapine::Service| service.start().await.unwrap_err();
        let service = |name: &str| bus.bus.service(name);

        let error = refusal(service("billing").handlers(handlers![billing, billing_twice, mail])).await;
        assert!(matches!(&error, StartError::Problems { problems, .. } if problems.len() == 3), "{error}");
        assert_mentions(error, &["`State<bus::shop::Probe>`", "billing_twice` both take", "another service's"]);
        let error = refusal(service("mail").handlers(handlers![paid_only])).await;
        assert_mentions(error, &["`mail.orders` receives `order.created`", "use that_crate as _;"]);
        assert_mentions(refusal(service("pricing").handlers([])).await, &["`price.quote`"]);
        assert_mentions(refusal(service("users")).await, &[".http("]);
        assert_mentions(refusal(service("biling")).await, &["did you mean `billing`?"]);
    }
}

#[tokio::test]
async fn a_service_deployed_before_provision_names_what_is_missing() {
    let fixture = Fixture::rabbitmq(shop_edited(
        &["mail"],
        &[("[order.created, order.paid]}", "order.created}")],
    ))
    .await;
    let newer = shop_edited(&["mail", "billing"], &[("retry: []", "retry: [5s]")]);
    let bus = Bus::connect(newer, fixture.vhost().settings()).await.unwrap();
    let probe = Probe::succeeding();

    let StartError::Problems { problems, .. } =
        probe.service(&bus, "mail").start().await.unwrap_err()
    else {
        panic!("not a list of problems");
    };
    assert_eq!(
        problems,
        [
            "the broker has no queue `mail.orders.retry.5s`; run `lapine provision`",
            "the broker has no binding of queue `mail.orders` to `order.paid` on `shop.events`; run `lapine provision`",
        ]
    );
    assert_mentions(
        probe.service(&bus, "billing").start().await.unwrap_err(),
        &["no queue `billing.orders`"],
    );
    assert_eq!(fixture.client().consumers("mail.orders").await, 0);
}

async fn refusal(settings: Settings) -> BrokerError {
    let error =
        support::within(support::DEADLINE / 2, "the refusal", Bus::connect(shop(&[]), settings))
            .await;
    let Err(ConnectError::Broker(error)) = error else { panic!("{error:?}") };
    assert!(!format!("{error} {error:?}").contains("hunter2"));
    error
}

#[tokio::test]
async fn a_broker_that_refuses_is_not_waited_for() {
    let fixture = Fixture::rabbitmq(shop(&["billing"])).await;
    let with = |change: &dyn Fn(&mut Settings)| {
        let mut settings = fixture.vhost().settings();
        change(&mut settings);
        settings
    };
    let error = refusal(with(&|s| s.password = Some("hunter2".into()))).await;
    assert!(matches!(error, BrokerError::LoginRefused { .. }), "{error}");

    let mut settings = Broker::shared().await.settings();
    settings.vhost = Some(unique("absent"));
    let error = refusal(settings).await;
    assert!(matches!(error, BrokerError::NoSuchVhost { .. }), "{error}");

    let user = fixture.vhost().management().user("").await;
    let as_user = with(&|s| {
        (s.username, s.password) = (Some(user.name.clone()), Some(user.password.clone()));
    });
    assert!(matches!(refusal(as_user.clone()).await, BrokerError::Forbidden(_)));

    user.permit(fixture.vhost().name(), "^billing\\.", ".*", "^$").await;
    let bus = Bus::connect(fixture.topology.clone(), as_user).await.unwrap();
    let error = Probe::succeeding().service(&bus, "billing").start().await.unwrap_err();
    assert_mentions(error, &["billing.orders", "refused", "permissions"]);
}

#[tokio::test]
async fn a_broker_that_never_appears_is_given_up_on() {
    let port = free_port();
    let mut settings = Settings::default();
    settings.url = format!("amqp://user:hunter2@127.0.0.1:{port}");
    settings.connect_timeout = millis(300);
    assert_mentions(
        refusal(settings).await,
        &[&format!("cannot reach RabbitMQ at amqp://127.0.0.1:{port}")],
    );
}

#[tokio::test]
async fn a_dead_address_in_the_list_is_passed_over() {
    let vhost = support::Vhost::create().await;
    let mut settings = vhost.settings();
    settings.url = format!("amqp://127.0.0.1:{},{}", free_port(), settings.url);
    Bus::connect(shop(&[]), settings).await.unwrap();
}
