//! Reads the socket: messages go to their channel's sink, and every other frame goes to lapin.
//!
//! lapin must not see messages. Its parser drops the connection over a key, id or header name that
//! is not UTF-8, at every redelivery, and it gives a returned message to the wrong confirm. Taking
//! them out here also spares each delivery two crossings to and from lapin's I/O thread.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use lapin::protocol::constants::{
    FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD,
};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::decode;
use super::socket::ReadHalf;
use crate::message::Message;

const READ_SIZE: usize = 64 * 1024;
/// Type, channel and size.
const FRAME_PREFIX: usize = 7;
/// Far above any frame that RabbitMQ sends. A peer that is no broker soon passes it.
const MAX_FRAME: usize = 16 << 20;
/// RabbitMQ's hard limit.
const MAX_BODY: usize = 512 << 20;
const HEARTBEAT: [u8; 8] = [FRAME_HEARTBEAT, 0, 0, 0, 0, 0, 0, FRAME_END];

/// How a message came.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arrival {
    Delivered { tag: u64, redelivered: bool },
    Returned,
}

pub(super) type Sink = Box<dyn Fn(Arrival, Message) + Send>;

/// The sink of each channel. A new channel replaces the sink of an old one with its number.
pub(super) type Sinks = Arc<Mutex<HashMap<u16, Sink>>>;

/// Runs until the socket fails or lapin lets go of its end.
pub(super) async fn run(
    mut socket: ReadHalf,
    lapin: &mut DuplexStream,
    sinks: Sinks,
) -> io::Result<()> {
    let mut input = BytesMut::new();
    let mut sorter = Sorter::default();
    let mut last_passed_on = Instant::now();
    loop {
        input.reserve(READ_SIZE);
        let read = tokio::select! {
            biased;
            read = socket.read_buf(&mut input) => read?,
            _ = lapin.read_u8() => return Ok(()),
        };
        if read == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the broker hung up"));
        }
        sorter.sort(&mut input, &sinks.lock())?;
        // A busy broker sends no heartbeats, and lapin would take our silence for the broker's.
        if sorter.for_lapin.is_empty() && last_passed_on.elapsed() > Duration::from_millis(500) {
            sorter.for_lapin.extend(HEARTBEAT);
        }
        if !sorter.for_lapin.is_empty() {
            lapin.write_all(&sorter.for_lapin).await?;
            sorter.for_lapin.clear();
            last_passed_on = Instant::now();
        }
    }
}

#[derive(Default)]
struct Sorter {
    for_lapin: Vec<u8>,
    /// At most one for each channel, and nearly always one in all.
    unfinished: Vec<Unfinished>,
}

/// A message whose header or body frames are still to come.
struct Unfinished {
    channel: u16,
    arrival: Arrival,
    message: Message,
    body: Vec<u8>,
    body_size: usize,
}

impl Sorter {
    /// Takes every whole frame from `input`.
    fn sort(&mut self, input: &mut BytesMut, sinks: &HashMap<u16, Sink>) -> io::Result<()> {
        while let Some(mut prefix) = input.get(..FRAME_PREFIX) {
            let (kind, channel, size) =
                (prefix.get_u8(), prefix.get_u16(), prefix.get_u32() as usize);
            if size > MAX_FRAME {
                return Err(decode::malformed());
            }
            let Some(frame) = input.get(..FRAME_PREFIX + size + 1) else { break };
            let [payload @ .., FRAME_END] = &frame[FRAME_PREFIX..] else {
                return Err(decode::malformed());
            };
            if matches!(kind, FRAME_HEADER | FRAME_BODY) {
                if let Some(Unfinished { arrival, mut message, body, .. }) =
                    self.add_content(kind, channel, payload)?
                    && let Some(sink) = sinks.get(&channel)
                {
                    message.body = body.into();
                    sink(arrival, message);
                }
            } else if kind == FRAME_METHOD
                && let Some((arrival, message)) = decode::method(payload)?
            {
                self.unfinished.push(Unfinished {
                    channel,
                    arrival,
                    message,
                    body: Vec::new(),
                    body_size: 0,
                });
            } else {
                self.for_lapin.extend_from_slice(frame);
            }
            input.advance(FRAME_PREFIX + size + 1);
        }
        Ok(())
    }

    /// Gives the message if this frame completes it.
    fn add_content(
        &mut self,
        kind: u8,
        channel: u16,
        payload: &[u8],
    ) -> io::Result<Option<Unfinished>> {
        let position = self.unfinished.iter().position(|message| message.channel == channel);
        let position = position.ok_or_else(decode::malformed)?;
        let unfinished = &mut self.unfinished[position];
        if kind == FRAME_HEADER {
            let (size, properties) = decode::content_header(payload)?;
            let size = usize::try_from(size).ok().filter(|&size| size <= MAX_BODY);
            unfinished.body_size = size.ok_or_else(decode::malformed)?;
            unfinished.body.reserve_exact(unfinished.body_size);
            unfinished.message.properties = properties;
        } else {
            unfinished.body.extend_from_slice(payload);
        }
        let is_whole = unfinished.body.len() >= unfinished.body_size;
        Ok(is_whole.then(|| self.unfinished.swap_remove(position)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
        let size = u32::try_from(payload.len()).unwrap().to_be_bytes();
        [&[kind][..], &channel.to_be_bytes(), &size, payload, &[FRAME_END]].concat()
    }

    fn deliver(channel: u16, key: u8) -> Vec<u8> {
        frame(FRAME_METHOD, channel, &[0, 60, 0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, key])
    }

    fn header(channel: u16, size: u8) -> Vec<u8> {
        frame(FRAME_HEADER, channel, &[0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 0, size, 0, 0])
    }

    #[test]
    fn interleaved_messages_come_out_whole_however_the_bytes_are_split() {
        let confirm = frame(FRAME_METHOD, 3, &[0, 60, 0, 80, 0, 0, 0, 0, 0, 0, 0, 1, 0]);
        let stream = [
            deliver(1, b'a'),
            deliver(2, b'b'),
            header(1, 4),
            frame(FRAME_BODY, 1, b"ab"),
            confirm.clone(),
            header(2, 0),
            frame(FRAME_BODY, 1, b"cd"),
        ]
        .concat();
        for piece in 1..=stream.len() {
            let (sender, arrived) = std::sync::mpsc::channel();
            let sink = |channel| {
                let sender = sender.clone();
                let sink: Sink =
                    Box::new(move |_, m| sender.send((channel, m.key, m.body)).unwrap());
                (channel, sink)
            };
            let sinks = HashMap::from([sink(1), sink(2)]);
            let (mut sorter, mut input) = (Sorter::default(), BytesMut::new());
            for bytes in stream.chunks(piece) {
                input.extend_from_slice(bytes);
                sorter.sort(&mut input, &sinks).unwrap();
            }
            let arrived: Vec<_> = arrived.try_iter().collect();
            assert_eq!(arrived, [(2, "b".into(), "".into()), (1, "a".into(), "abcd".into())]);
            assert_eq!(sorter.for_lapin, confirm);
        }
    }

    #[test]
    fn a_web_server_is_not_taken_for_a_broker() {
        let mut input = BytesMut::from("HTTP/1.1 400 Bad Request\r\n");
        assert!(Sorter::default().sort(&mut input, &HashMap::new()).is_err());
    }
}
