//! A link to PostgreSQL with the latency of a network.
//!
//! It runs on plain threads, because tokio's timer rounds each wait up to a millisecond.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use reqwest::Url;
use sqlx::{Connection, PgConnection};

use crate::{database::postgres_url, measure::race_async};

/// Holds back all that clients send, and passes answers on at once. It lasts as long as the process.
pub struct Relay {
    address: SocketAddr,
}

/// Bytes on their way to the server. Empty ones close the connection.
struct Parcel {
    due: Instant,
    server: Arc<TcpStream>,
    bytes: Vec<u8>,
}

impl Relay {
    pub fn start(delay: Duration) -> Result<Self> {
        let server = postgres_url()?.socket_addrs(|| Some(5432))?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let (line, parcels) = mpsc::channel();
        thread::spawn(move || deliver(parcels));
        thread::spawn(move || {
            for client in listener.incoming() {
                let joined = client.and_then(|client| join(client, &server, delay, line.clone()));
                if let Err(error) = joined {
                    eprintln!("the relay dropped a connection: {error}");
                }
            }
        });
        Ok(Self { address })
    }

    /// The URL of the same database, through the relay.
    pub fn route(&self, url: &str) -> Result<String> {
        let mut url: Url = url.parse()?;
        (url.set_ip_host(self.address.ip()).and(url.set_port(Some(self.address.port()))))
            .map_err(|()| anyhow!("the database's URL has no host"))?;
        Ok(url.into())
    }

    /// The median seconds of a round trip through the relay, and of one without it.
    pub async fn round_trips(&self) -> Result<[f64; 2]> {
        let url = postgres_url()?;
        let mut relayed = PgConnection::connect(&self.route(url.as_str())?).await?;
        let mut direct = PgConnection::connect(url.as_str()).await?;
        let relayed = async || relayed.ping().await.unwrap();
        Ok(race_async(200, relayed, async || direct.ping().await.unwrap()).await)
    }
}

fn join(
    client: TcpStream,
    server: &[SocketAddr],
    delay: Duration,
    line: mpsc::Sender<Parcel>,
) -> io::Result<()> {
    let (client, server) = (Arc::new(client), Arc::new(TcpStream::connect(server)?));
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from, to) = (Arc::clone(&server), Arc::clone(&client));
    thread::spawn(move || {
        _ = io::copy(&mut &*from, &mut &*to);
        _ = to.shutdown(Shutdown::Both);
    });
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = (&*client).read(&mut buffer).unwrap_or(0);
            let (due, bytes) = (Instant::now() + delay, buffer[..length].to_vec());
            if line.send(Parcel { due, server: Arc::clone(&server), bytes }).is_err() || length == 0
            {
                break;
            }
        }
    });
    Ok(())
}

/// All parcels wait equally long, so they fall due in order and one thread serves every connection.
fn deliver(parcels: mpsc::Receiver<Parcel>) {
    for Parcel { due, server, bytes } in parcels {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        if bytes.is_empty() || (&*server).write_all(&bytes).is_err() {
            _ = server.shutdown(Shutdown::Both);
        }
    }
}
