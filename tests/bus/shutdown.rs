use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::FutureExt;

use crate::fixture::{Backend, Fixture, billing_with, millis, on_both, shop};
use crate::shop::{Call, GetQuote, Probe, publish_orders};

on_both! {
    async fn running_handlers_finish_while_the_rest_go_to_another_process(backend: Backend) {
        let fixture = Fixture::new(backend, billing_with(&["retry: []", "concurrency: 2"])).await;
        let (stopping, gate) = Probe::gated(|_| true);
        let running = stopping.start(&fixture.bus, "billing").await;
        publish_orders(&fixture.bus, 0..10).await;
        stopping.calls(2).await;
        let check = running.health_check();
        let mut shutdown = tokio::spawn(running.shutdown());

        let other = Probe::succeeding();
        let other_running = other.start(&fixture.bus, "billing").await;
        assert!(other.ids(8).await.into_iter().eq(2..10));
        assert!((&mut shutdown).now_or_never().is_none() && !check.health().is_healthy());
        gate.open();
        shutdown.await.unwrap();

        publish_orders(&fixture.bus, [10]).await;
        other.calls(9).await;
        other_running.shutdown().await;
        assert!(other.ids(9).await.into_iter().eq(2..=10));
        assert_eq!(stopping.ids(2).await, [0, 1]);
    }

    async fn a_rolling_restart_under_load_loses_nothing_and_repeats_nothing(backend: Backend) {
        const ORDERS: u64 = 3000;
        let fixture = Fixture::new(backend, billing_with(&["retry: [50ms]", "concurrency: 8"])).await;
        let probe = Probe::new(async |call: Call| {
            tokio::time::sleep(millis(2)).await;
            anyhow::ensure!(!call.id.is_multiple_of(10) || call.meta.attempt() > 1);
            Ok(())
        });
        let restarts = async {
            let mut running = probe.start(&fixture.bus, "billing").await;
            for round in 1..=6 {
                probe.calls(round * 400).await;
                let next = probe.start(&fixture.bus, "billing").await;
                std::mem::replace(&mut running, next).shutdown().await;
            }
            running
        };
        let (running, ()) = tokio::join!(restarts, publish_orders(&fixture.bus, 0..ORDERS));
        let expected = (ORDERS + ORDERS / 10) as usize;
        probe.calls(expected).await;
        running.shutdown().await;

        let calls = probe.so_far();
        let mut seen = BTreeSet::new();
        let attempts = calls.iter().map(|call| (call.id, call.meta.attempt()));
        let repeated: Vec<_> = attempts.filter(|&attempt| !seen.insert(attempt)).collect();
        assert_eq!((repeated, seen.len()), (Vec::new(), expected));
    }

    async fn an_ordered_queue_keeps_its_order_through_a_handover(backend: Backend) {
        let ordered = ["retry: []", "concurrency: 1", "arguments: {x-single-active-consumer: true}"];
        let fixture = Fixture::new(backend, billing_with(&ordered)).await;
        let (probe, gate) = Probe::gated(|call| call.id == 3);
        let first = probe.start(&fixture.bus, "billing").await;
        let _second = probe.start(&fixture.bus, "billing").await;
        publish_orders(&fixture.bus, 0..50).await;
        probe.calls(4).await;
        gate.open_once_stopping(first).await;
        assert_eq!(probe.calls(50).await.iter().map(|call| call.id).collect::<Vec<_>>(), Vec::from_iter(0..50));
    }

    async fn a_wait_without_limit_overflows_no_clock(backend: Backend) {
        let endless = |s: &mut lapine::Settings| {
            [s.connect_timeout, s.publish_timeout, s.call_timeout, s.shutdown_grace] = [Duration::MAX; 4];
        };
        let fixture = Fixture::tuned(backend, shop(&["pricing"]), endless).await;
        let running = Probe::succeeding().start(&fixture.bus, "pricing").await;
        publish_orders(&fixture.bus, [1]).await;
        assert_eq!(fixture.bus.call(&GetQuote { id: 1 }).await.unwrap(), 2);
        running.shutdown().await;
        fixture.bus.close().await;
    }

    async fn a_handler_can_still_call_while_its_service_stops(backend: Backend) {
        let fixture = Fixture::new(backend, shop(&["billing", "pricing"])).await;
        let (pricing, gate) = Probe::gated(|_| true);
        let _pricing = pricing.start(&fixture.bus, "pricing").await;
        let (bus, (quoted, mut quotes)) = (fixture.bus.clone(), tokio::sync::mpsc::unbounded_channel());
        let billing = Probe::new(move |call: Call| {
            let (bus, quoted) = (bus.clone(), quoted.clone());
            async move { Ok(quoted.send(bus.call(&GetQuote { id: call.id }).await?)?) }
        });
        let running = billing.start(&fixture.bus, "billing").await;
        publish_orders(&fixture.bus, [21]).await;
        pricing.calls(1).await;

        gate.open_once_stopping(running).await;

        assert_eq!(quotes.try_recv(), Ok(42));
        let next = Probe::succeeding();
        let _running = next.start(&fixture.bus, "billing").await;
        publish_orders(&fixture.bus, [22]).await;
        assert_eq!(next.ids(1).await, [22]);
    }
}
