//! What only the in-memory bus offers to tests.

use std::time::Duration;

use lapine::{Bus, ResultExt, Topology};
use tokio::time::{advance, sleep};

use crate::fixture::{billing_with, shop};
use crate::shop::{GetQuote, OrderCreated, Probe, publish_orders};

#[tokio::test(start_paused = true)]
async fn retries_follow_the_paused_clock_and_idle_does_not_wait_for_them() {
    let bus = Bus::in_memory(billing_with(&["retry: [5s, 10m]"]));
    let probe = Probe::new(async |_| anyhow::bail!("down"));
    let _running = probe.start(&bus, "billing").await;
    publish_orders(&bus, [1]).await;

    for (wait, calls) in [(0, 1), (4, 1), (1, 2), (599, 2), (1, 3)] {
        assert!(bus.parked("billing.orders").is_empty());
        advance(Duration::from_secs(wait)).await;
        bus.idle().await;
        assert_eq!(probe.so_far().len(), calls, "after {wait} s more");
    }
    let parked = bus.parked("billing.orders").remove(0);
    assert_eq!(
        (&*parked.exchange, &*parked.key, parked.error()),
        ("shop.events", "order.created", Some("down"))
    );
    assert_eq!(bus.published().len(), 1);
    assert_eq!(bus.published()[0].json::<OrderCreated>().unwrap().id, 1);
}

#[tokio::test(start_paused = true)]
async fn idle_waits_for_slow_handlers_and_ignores_queues_that_nobody_consumes() {
    let bus = Bus::in_memory(shop(&["billing", "mail"]));
    let probe = Probe::new(async |_| {
        sleep(Duration::from_secs(60)).await;
        Ok(Err("late").permanent()?)
    });
    let _running = probe.start(&bus, "billing").await;
    publish_orders(&bus, 0..1000).await;
    bus.idle().await;
    assert_eq!(bus.parked("billing.orders").len(), 1000);
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_finds_its_queue_full_is_held_until_there_is_room() {
    let bus = Bus::in_memory(billing_with(&["retry: [5s]", "arguments: {x-max-length: 1}"]));
    let probe = Probe::failing_once();
    let running = probe.start(&bus, "billing").await;
    publish_orders(&bus, [1]).await;
    bus.idle().await;
    running.shutdown().await;
    publish_orders(&bus, [2]).await;
    sleep(Duration::from_secs(10)).await;

    let _running = probe.start(&bus, "billing").await;
    sleep(Duration::from_secs(180)).await;
    assert_eq!(probe.ids(1).await, [1, 1, 2, 2]);
}

#[tokio::test]
async fn idle_waits_for_a_running_request() {
    let bus = Bus::in_memory(shop(&["pricing"]));
    let (probe, gate) = Probe::gated(|_| true);
    let _running = probe.start(&bus, "pricing").await;
    let watch = async {
        probe.calls(1).await;
        assert!(futures_util::FutureExt::now_or_never(bus.idle()).is_none());
        gate.open();
        bus.idle().await;
    };
    assert_eq!(tokio::join!(bus.call(&GetQuote { id: 1 }), watch).0.unwrap(), 2);
}

#[test]
#[should_panic = "no work queue \"biling.orders\""]
fn asking_after_a_misspelt_queue_is_not_an_empty_list() {
    Bus::in_memory(shop(&["billing"])).parked("biling.orders");
}

#[test]
#[should_panic = "pick one"]
fn several_vhosts_need_a_choice() {
    let topology = Topology::parse("t.yml", "vhosts: {a: {}, b: {}}").unwrap();
    assert!(Bus::in_memory(topology.clone().vhost("b")).published().is_empty());
    Bus::in_memory(topology);
}
