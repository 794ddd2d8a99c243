//! Calls and HTTP over direct reply-to.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Context, Result};
use axum::body::Body;
use futures_util::TryStreamExt;
use http_body_util::BodyExt;
use lapin::message::Delivery;
use lapin::options::BasicConsumeOptions;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, Channel};
use peers::{Order, Outcome};
use tokio::sync::oneshot;
use tower::ServiceExt;

use crate::Inbox;

const REPLY_TO: &str = "amq.rabbitmq.reply-to";

pub async fn call() -> Result<Outcome> {
    serve("quotes", async |request: Delivery| {
        let order: Order = serde_json::from_slice(&request.data)?;
        Ok((json(), serde_json::to_vec(&order)?))
    })
    .await?;
    let caller = Caller::connect().await?;
    peers::callers(move |id| async move {
        let body = serde_json::to_vec(&Order::new(id))?;
        caller.ask(id, ("lapine.rpc", "order.quote"), json(), &body).await
    })
    .await
}

pub async fn get() -> Result<Outcome> {
    let app = peers::app();
    serve("web", move |request| respond(app.clone(), request)).await?;
    let caller = Caller::connect().await?;
    peers::callers(move |id| {
        let mut headers = FieldTable::default();
        headers.insert("path".into(), AMQPValue::LongString(format!("/orders/{id}").into()));
        let properties = BasicProperties::default().with_type("GET".into()).with_headers(headers);
        caller.ask(id, ("", "web"), properties, &[])
    })
    .await
}

async fn respond(app: axum::Router, request: Delivery) -> Result<(BasicProperties, Vec<u8>)> {
    let headers = request.properties.headers().as_ref().context("no headers")?;
    let path =
        headers.inner().get("path").and_then(AMQPValue::as_long_string).context("no path")?;
    let response = app.oneshot(http::Request::get(path.as_bytes()).body(Body::empty())?).await?;
    let mut headers = FieldTable::default();
    for (name, value) in response.headers() {
        headers.insert(name.as_str().into(), AMQPValue::LongString(value.as_bytes().into()));
    }
    let status = AMQPValue::LongLongInt(response.status().as_u16().into());
    headers.insert("X-AMQP-HTTP-Status".into(), status);
    let body = response.into_body().collect().await?.to_bytes();
    Ok((json().with_type("REPLY".into()).with_headers(headers), body.into()))
}

fn json() -> BasicProperties {
    BasicProperties::default().with_content_type("application/json".into())
}

/// Answers each request in a task, so that no write holds up the next request.
async fn serve<F>(queue: &str, answer: impl Fn(Delivery) -> F + Send + 'static) -> Result<()>
where
    F: Future<Output = Result<(BasicProperties, Vec<u8>)>> + Send + 'static,
{
    let mut inbox = Inbox::open(queue).await?;
    tokio::spawn(async move {
        while let Ok(request) = inbox.next_live().await {
            let to = request.properties.reply_to().clone().context("no reply_to")?;
            let id = request.properties.correlation_id().clone().context("no correlation id")?;
            let (channel, answer) = (inbox.channel.clone(), answer(request));
            tokio::spawn(async move {
                let (properties, body) = answer.await?;
                let properties = properties.with_correlation_id(id);
                channel.basic_publish("".into(), to, Default::default(), &body, properties).await?;
                anyhow::Ok(())
            });
        }
        anyhow::Ok(())
    });
    Ok(())
}

struct Caller {
    channel: Channel,
    waiting: Mutex<HashMap<ShortString, oneshot::Sender<Vec<u8>>>>,
}

impl Caller {
    async fn connect() -> Result<&'static Self> {
        let channel = crate::channel().await?;
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let replies =
            channel.basic_consume(REPLY_TO.into(), "".into(), options, Default::default());
        let mut replies = replies.await?;
        let caller = &*Box::leak(Box::new(Self { channel, waiting: Mutex::default() }));
        tokio::spawn(async move {
            while let Some(reply) = replies.try_next().await? {
                let id = reply.properties.correlation_id().as_ref().context("no correlation id")?;
                let waiter = caller.waiting.lock().unwrap().remove(id).context("a stray reply")?;
                let _ = waiter.send(reply.data);
            }
            anyhow::Ok(())
        });
        Ok(caller)
    }

    async fn ask(
        &self,
        id: usize,
        (exchange, key): (&str, &str),
        properties: BasicProperties,
        body: &[u8],
    ) -> Result<()> {
        let correlation_id = ShortString::from(id.to_string());
        let (waiter, reply) = oneshot::channel();
        self.waiting.lock().unwrap().insert(correlation_id.clone(), waiter);
        let properties = properties
            .with_correlation_id(correlation_id)
            .with_reply_to(REPLY_TO.into())
            .with_expiration("30000".into());
        let options = Default::default();
        self.channel.basic_publish(exchange.into(), key.into(), options, body, properties).await?;
        serde_json::from_slice::<Order>(&reply.await?)?.answers(id)
    }
}
