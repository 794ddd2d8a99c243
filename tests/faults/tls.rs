//! amqps and https, with a private authority and client certificates.

use lapine::{Bus, Settings};
use support::{Certificates, Node, free_port, within};

use crate::services::{Echo, Parcel, connect, topology};

pub(crate) async fn only_trusted_certificates_get_through() {
    let (ours, strangers) = (Certificates::generate(), Certificates::generate());
    let (amqps, https) = (free_port(), free_port());
    let node = Node::start_with(&ours.config(amqps, https)).await;
    let vhost = node.broker().vhost().await;
    let at = |host: &str, authority: Option<&Certificates>, client: Option<&Certificates>| {
        let mut settings = vhost.settings();
        settings.url = format!("amqps://guest:guest@{host}:{amqps}");
        settings.management_url = Some(format!("https://{host}:{https}"));
        settings.tls_ca = authority.map(|files| files.path("ca.pem"));
        settings.tls_cert = client.map(|files| files.path("client.pem"));
        settings.tls_key = client.map(|files| files.path("client.key"));
        settings
    };

    let trusted = at("127.0.0.1", Some(&ours), Some(&ours));
    support::provision(&topology(), &trusted).await;
    let bus = connect(&trusted).await;
    bus.publisher().publish(&Parcel { id: 7 }).await.unwrap();
    assert_eq!(vhost.client().await.take("parcels").await.data, br#"{"id":7}"#);
    let _running = bus.service("echo").start().await.unwrap();
    assert_eq!(bus.call(&Echo { id: 8 }).await.unwrap(), 8);

    let mut passwordless = trusted;
    passwordless.url = format!("amqps://guest:wrong@127.0.0.1:{amqps}");
    assert!(Bus::connect(topology(), passwordless.clone()).await.is_err());
    passwordless.url += "?auth_mechanism=external";
    connect(&passwordless).await.publisher().publish(&Parcel { id: 9 }).await.unwrap();

    assert_refused("UnknownIssuer", at("127.0.0.1", None, Some(&ours))).await;
    assert_refused("UnknownIssuer", at("127.0.0.1", Some(&strangers), Some(&ours))).await;
    assert_refused("not valid for name", at("localhost", Some(&ours), Some(&ours))).await;
    assert_refused("CertificateRequired", at("127.0.0.1", Some(&ours), None)).await;
    assert_refused("UnknownCA", at("127.0.0.1", Some(&ours), Some(&strangers))).await;
}

/// Waiting cannot mend a certificate, so both refuse well before the connect timeout.
async fn assert_refused(cause: &str, settings: Settings) {
    let limit = settings.connect_timeout / 2;
    let drift = within(limit, cause, lapine::admin::drift(&topology(), &settings)).await;
    let bus = within(limit, cause, Bus::connect(topology(), settings)).await;
    for error in [drift.unwrap_err().to_string(), bus.err().unwrap().to_string()] {
        assert!(error.contains(cause), "expected {cause} in: {error}");
    }
}
