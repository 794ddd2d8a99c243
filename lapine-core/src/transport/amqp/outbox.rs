//! The one task that publishes: pipelined, confirmed, and again after an outage.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lapin::Channel;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, timeout};

use super::connection::Connection;
use super::encode;
use super::link::Link;
use crate::message::Message;
use crate::transport::{Backoff, BrokerError, Publication, Verdict};

/// A node that confirms nothing for this long, with no alarm, may be cut off from its cluster.
const STALL: Duration = Duration::from_secs(10);
/// How long to collect the confirms that arrived before a channel failed.
const LAST_CONFIRMS: Duration = Duration::from_secs(1);

/// The task ends when the sender is dropped or the link is closed.
pub(super) fn spawn(link: Arc<Link>) -> mpsc::UnboundedSender<Publication> {
    let (sender, arrivals) = mpsc::unbounded_channel();
    let outbox = Outbox { link, arrivals, unconfirmed: VecDeque::new(), has_culprit: false };
    tokio::spawn(outbox.run());
    sender
}

struct Outbox {
    link: Arc<Link>,
    arrivals: mpsc::UnboundedReceiver<Publication>,
    /// What is to be sent before any new arrival, oldest first.
    unconfirmed: VecDeque<Publication>,
    /// Set when the broker closed the channel over one of `unconfirmed`, without saying which.
    has_culprit: bool,
}

impl Outbox {
    async fn run(mut self) {
        let mut backoff = Backoff::new();
        while !self.arrivals.is_closed() {
            let opening = async { Pipe::open(self.link.connection().await?).await };
            match opening.await {
                Ok(mut pipe) => {
                    if self.has_culprit {
                        self.find_culprit(&mut pipe).await;
                    } else {
                        self.pipeline(&mut pipe).await;
                    }
                    // A node that takes connections and fails every publish must not make this spin.
                    if pipe.flights.has_answers || self.has_culprit {
                        backoff = Backoff::new();
                    } else {
                        backoff.pause().await;
                    }
                }
                Err(BrokerError::Closed) => return,
                Err(_) => {
                    // Callers that have given up must not keep others from their room in the budget.
                    self.unconfirmed.extend(std::iter::from_fn(|| self.arrivals.try_recv().ok()));
                    self.unconfirmed.retain(|publication| !publication.is_abandoned());
                    backoff.pause().await;
                }
            }
        }
        self.link.close().await;
    }

    /// Publishes without waiting for confirms, until the channel fails or the transport is dropped.
    async fn pipeline(&mut self, pipe: &mut Pipe) {
        let Pipe { connection, channel, flights } = pipe;
        let mut confirms = FuturesUnordered::new();
        let mut batch = Vec::from(std::mem::take(&mut self.unconfirmed));
        let mut ended = std::pin::pin!(connection.ended());
        let mut stall_check = interval_at(Instant::now() + STALL, STALL);
        let mut is_moving = true;
        let mut failure = loop {
            for publication in batch.drain(..).filter(Publication::begin_sending) {
                let message = publication.message.clone();
                confirms.push(confirm(channel, flights.add(publication), message));
            }
            tokio::select! {
                biased;
                Some((number, result)) = confirms.next() => match result {
                    Ok(answer) => {
                        is_moving = true;
                        self.link.set_stalled(false);
                        flights.settle(number, answer);
                    }
                    Err(error) => break connection.explain(&error),
                },
                count = self.arrivals.recv_many(&mut batch, usize::MAX) => if count == 0 { return },
                () = &mut ended => break connection.cause(),
                _ = stall_check.tick() => {
                    if confirms.is_empty() {
                        self.link.set_stalled(false);
                    } else if !is_moving && connection.alarm().is_none() {
                        // Even one address may lead elsewhere, and abandoned publishes free their room.
                        self.link.set_stalled(true);
                        connection.abort("the node stopped confirming");
                    }
                    is_moving = confirms.is_empty() || connection.alarm().is_some();
                }
            }
        };
        while let Ok(Some((number, result))) = timeout(LAST_CONFIRMS, confirms.next()).await {
            match result {
                Ok(answer) => flights.settle(number, answer),
                Err(error) if failure.is_transient() => failure = connection.explain(&error),
                Err(_) => {}
            }
        }
        self.unconfirmed = flights.take_all();
        self.has_culprit = !failure.is_transient();
    }

    /// Sends the unconfirmed one at a time, and blames the first that fails alone.
    async fn find_culprit(&mut self, pipe: &mut Pipe) {
        while let Some(publication) = self.unconfirmed.pop_front() {
            if !publication.begin_sending() {
                continue;
            }
            let message = publication.message.clone();
            let number = pipe.flights.add(publication);
            let confirming = async { confirm(&pipe.channel, number, message).await.1 };
            match pipe.connection.call("a publish", confirming).await {
                Ok(answer) => pipe.flights.settle(number, answer),
                Err(error) => {
                    for publication in pipe.flights.take_all() {
                        if error.is_transient() {
                            self.unconfirmed.push_front(publication);
                        } else {
                            publication.settle(Verdict::Rejected(error.to_string()));
                        }
                    }
                    // The rest go singly too: another culprit would make duplicates of them again.
                    self.has_culprit = !self.unconfirmed.is_empty();
                    return;
                }
            }
        }
        self.has_culprit = false;
    }
}

async fn confirm(
    channel: &Channel,
    number: u64,
    message: Arc<Message>,
) -> (u64, lapin::Result<Answer>) {
    let confirmation = match encode::publish(channel, &message, true).await {
        Ok(confirm) => confirm.await,
        Err(error) => Err(error),
    };
    (number, confirmation.map(|answer| if answer.is_ack() { Answer::Ack } else { Answer::Nack }))
}

/// A confirm, without the room that lapin's keeps for a returned message.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Ack,
    Nack,
}

/// A channel in confirm mode.
struct Pipe {
    connection: Arc<Connection>,
    channel: Channel,
    flights: Flights,
}

impl Pipe {
    async fn open(connection: Arc<Connection>) -> Result<Self, BrokerError> {
        let (returned, returns) = mpsc::unbounded_channel();
        let sink = Box::new(move |_, message| _ = returned.send(message));
        let channel = connection.channel_into(sink).await?;
        connection.call("confirm mode", channel.confirm_select(Default::default())).await?;
        Ok(Self {
            connection,
            channel,
            flights: Flights { flying: BTreeMap::new(), count: 0, has_answers: false, returns },
        })
    }
}

/// The publishes on one channel that await their confirm.
struct Flights {
    /// Each with the verdict that an ack would mean.
    flying: BTreeMap<u64, (Publication, Verdict)>,
    count: u64,
    has_answers: bool,
    returns: mpsc::UnboundedReceiver<Message>,
}

impl Flights {
    fn add(&mut self, publication: Publication) -> u64 {
        self.count += 1;
        self.flying.insert(self.count, (publication, Verdict::Stored));
        self.count
    }

    fn settle(&mut self, number: u64, answer: Answer) {
        self.has_answers = true;
        // A return arrives before its confirm, and says only what the message was. Where two in
        // flight look alike, both count as returned: that risks a duplicate, and never a loss.
        while let Ok(returned) = self.returns.try_recv() {
            for (publication, verdict) in self.flying.values_mut() {
                if look_alike(&publication.message, &returned) {
                    *verdict = Verdict::Returned;
                }
            }
        }
        if let Some((publication, verdict)) = self.flying.remove(&number) {
            publication.settle(if answer == Answer::Ack { verdict } else { Verdict::nack() });
        }
    }

    fn take_all(&mut self) -> VecDeque<Publication> {
        std::mem::take(&mut self.flying).into_values().map(|(publication, _)| publication).collect()
    }
}

fn look_alike(sent: &Message, returned: &Message) -> bool {
    sent.properties.message_id == returned.properties.message_id
        && sent.key == returned.key
        && sent.exchange == returned.exchange
        && sent.body == returned.body
}
