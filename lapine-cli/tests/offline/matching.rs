//! The matcher behind the lint and `route`, against a real broker.

use lapine_topology::Pattern;
use support::Vhost;

/// Every way to join up to three of these words.
fn joinings(words: &[&str]) -> Vec<String> {
    let longer = |texts: &Vec<String>| {
        Some(
            texts
                .iter()
                .flat_map(|text| words.iter().map(move |word| format!("{text}.{word}")))
                .collect(),
        )
    };
    let single = words.iter().map(|&word| word.to_owned()).collect();
    std::iter::successors(Some(single), longer).take(3).flatten().collect()
}

#[tokio::test]
async fn patterns_match_what_rabbitmq_delivers() {
    let vhost = Vhost::create().await;
    let client = vhost.client().await;
    let keys = joinings(&["a", "b", ""]);
    // RabbitMQ 4.3 refuses a third `#`.
    let patterns = joinings(&["a", "*", "#"]).into_iter().filter(|pattern| pattern != "#.#.#");
    let patterns: Vec<_> = patterns.chain(["", "a.", ".#", "a*"].map(str::to_owned)).collect();
    for pattern in &patterns {
        client.declare_queue(&format!("q{pattern}"), Default::default()).await;
        client.bind(&format!("q{pattern}"), "amq.topic", pattern).await;
    }
    for key in &keys {
        client.publish("amq.topic", key, "").await;
    }
    for pattern in &patterns {
        let delivered = client.drain(&format!("q{pattern}")).await;
        let delivered: Vec<_> =
            delivered.iter().map(|message| message.routing_key.as_str()).collect();
        let matched: Vec<_> =
            keys.iter().filter(|key| Pattern::binding(pattern).matches(key)).collect();
        assert_eq!(delivered, matched, "{pattern:?}");
    }
}
