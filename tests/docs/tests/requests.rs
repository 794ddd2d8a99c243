//! Runs the code of docs/requests.md.

include!(concat!(env!("OUT_DIR"), "/requests/page.rs"));

#[tokio::test]
async fn a_call_gets_its_reply_or_the_error_of_its_responder() {
    let bus = Bus::in_memory(page_topology());
    let _running = bus.service("pricing").start().await.unwrap();
    assert_eq!(price(&bus, 3).await.unwrap(), 90);
    let error = price(&bus, 101).await.unwrap_err();
    assert!(matches!(error, CallError::Failed { reason, .. } if reason.contains("100 carrots")));
}

#[tokio::test]
async fn the_client_reaches_the_router() {
    let bus = Bus::in_memory(page_topology());
    let _running = users(&bus).start().await.unwrap();
    assert_eq!(fetch_user(&bus, 1).await.unwrap(), "user 1");
}
