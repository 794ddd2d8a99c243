//! A network that a test can break.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

/// A TCP proxy on loopback. Dropping it closes its connections.
pub struct Proxy {
    url: Url,
    orders: mpsc::UnboundedSender<(Order, oneshot::Sender<()>)>,
    accepted: Arc<AtomicUsize>,
}

enum Order {
    Cut,
    GoSilent,
    Refuse,
    Restore,
}

impl Proxy {
    /// A proxy to the host and port of `url`.
    pub async fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let upstream = url.socket_addrs(|| Some(5672)).unwrap();
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, crate::free_port()));
        url.set_ip_host(address.ip()).and(url.set_port(Some(address.port()))).unwrap();
        let (orders, inbox) = mpsc::unbounded_channel();
        let proxy = Self { url, orders, accepted: Arc::default() };
        tokio::spawn(serve(address, upstream, inbox, proxy.accepted.clone()));
        proxy.restore().await;
        proxy
    }

    /// The URL that it was given, leading through the proxy.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// How many connections it has accepted so far.
    pub fn accepted(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }

    /// Closes the open connections. New ones get through.
    pub async fn cut(&self) {
        self.order(Order::Cut).await;
    }

    /// Holds every byte and every close, on open and new connections, until [`Self::restore`].
    pub async fn go_silent(&self) {
        self.order(Order::GoSilent).await;
    }

    /// Closes the open connections and the port, until [`Self::restore`].
    pub async fn refuse(&self) {
        self.order(Order::Refuse).await;
    }

    /// Accepts connections and passes bytes again.
    pub async fn restore(&self) {
        self.order(Order::Restore).await;
    }

    async fn order(&self, order: Order) {
        let (done, obeyed) = oneshot::channel();
        assert!(self.orders.send((order, done)).is_ok() && obeyed.await.is_ok(), "the proxy died");
    }
}

async fn serve(
    address: SocketAddr,
    upstream: Vec<SocketAddr>,
    mut orders: mpsc::UnboundedReceiver<(Order, oneshot::Sender<()>)>,
    accepted: Arc<AtomicUsize>,
) {
    let mut listener: Option<TcpListener> = None;
    let mut connections = JoinSet::new();
    let is_silent = watch::Sender::new(false);
    loop {
        let (order, done) = tokio::select! {
            Some(Ok((client, _))) = async { Some(listener.as_ref()?.accept().await) } => {
                accepted.fetch_add(1, Ordering::Relaxed);
                connections.spawn(relay(client, upstream.clone(), is_silent.subscribe()));
                continue;
            }
            order = orders.recv() => match order {
                Some(order) => order,
                None => return,
            },
        };
        match order {
            Order::Cut => connections.shutdown().await,
            Order::GoSilent => drop(is_silent.send_replace(true)),
            Order::Refuse => {
                listener = None;
                connections.shutdown().await;
            }
            Order::Restore => {
                is_silent.send_replace(false);
                if listener.is_none() {
                    listener = Some(TcpListener::bind(address).await.unwrap());
                }
            }
        }
        let _ = done.send(());
    }
}

async fn relay(
    mut client: TcpStream,
    upstream: Vec<SocketAddr>,
    is_silent: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(&upstream[..]).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::select! {
        ended = pump(from_client, to_server, is_silent.clone()) => ended,
        ended = pump(from_server, to_client, is_silent) => ended,
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut is_silent: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let read = from.read(&mut buffer).await;
        is_silent.wait_for(|silent| !silent).await.map_err(io::Error::other)?;
        match read? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}
