//! Runs the code of docs/events.md.

include!(concat!(env!("OUT_DIR"), "/events/page.rs"));

fn keys(bus: &Bus) -> Vec<String> {
    bus.published().into_iter().map(|event| event.key).collect()
}

#[tokio::test]
async fn each_way_to_publish_reaches_a_handler() {
    let bus = Bus::in_memory(page_topology());
    let mut running = Vec::new();
    for service in ["mail", "purchasing", "archive"] {
        running.push(bus.service(service).start().await.unwrap());
    }
    stamp_release(&bus);
    announce(&bus.publisher()).await.unwrap();
    bus.idle().await;

    assert_eq!(keys(&bus)[..4], ["stock.eu.low", "order.paid", "any key", "order.paid"]);
    assert!(bus.published().iter().all(|event| event.header("release").is_some()));
    for queue in ["mail.orders", "purchasing.stock", "archive.legacy"] {
        assert_eq!(bus.parked(queue), []);
    }
}

#[tokio::test(start_paused = true)]
async fn the_layers_skip_rehearsals_and_limit_the_rest() {
    let bus = Bus::in_memory(page_topology());
    let _running = gentle_billing(&bus).start().await.unwrap();
    let orders = |count| (0..count).map(|id| OrderCreated { id, cents: 10_000 + id });
    let started = tokio::time::Instant::now();

    bus.publisher().with_header("rehearsal", true).publish_all(orders(50)).await;
    bus.publisher().publish_all(orders(15)).await;
    bus.idle().await;

    assert_eq!(started.elapsed().as_secs(), 1);
    assert_eq!(keys(&bus).iter().filter(|key| *key == "order.paid").count(), 1);
    assert_eq!(bus.parked("billing.orders").len(), 14);
}
