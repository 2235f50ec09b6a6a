//! Sends distinct signed deliveries over keep-alive connections, at the least cost to the machine.

use std::{
    fmt::Write,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use testkit::nexiuz::SECRET;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
};

use crate::{
    events::{Event, settled_pix},
    servers::{PATH, Server},
};

pub struct Load {
    pub per_second: f64,
    pub p99: Duration,
    /// By a server that has a worker, during the load.
    pub handled_per_second: f64,
}

/// Each has a random id and a resource of its own. They are signed before the clock starts.
fn requests(paths: &[String], count: usize, size: usize) -> Vec<Vec<u8>> {
    let signer = nexiuz::signature::Signer::new(SECRET).unwrap();
    let request = |Event { key, body, .. }| {
        let headers = signer.sign(&key, nexiuz::Timestamp::now(), body.as_bytes()).unwrap();
        let path = fastrand::choice(paths).unwrap();
        let mut head =
            format!("POST {path} HTTP/1.1\r\nhost: bench\r\ncontent-length: {}\r\n", body.len());
        headers.iter().for_each(|(name, value)| {
            write!(head, "{name}: {}\r\n", value.to_str().unwrap()).unwrap()
        });
        format!("{head}\r\n{body}").into_bytes()
    };
    settled_pix(size, count).map(request).collect()
}

pub async fn send(server: &Server, connections: usize, count: usize, size: usize) -> Result<Load> {
    send_to(server, &[PATH.into()], connections, count, size).await
}

/// Each goes to one of `paths`, at random.
pub async fn send_to(
    server: &Server,
    paths: &[String],
    connections: usize,
    count: usize,
    size: usize,
) -> Result<Load> {
    let queue = Arc::new(Mutex::new(requests(paths, count, size)));
    let started = Instant::now();
    let mut senders = JoinSet::new();
    for _ in 0..connections {
        let (queue, mut stream) = (Arc::clone(&queue), TcpStream::connect(&server.address).await?);
        stream.set_nodelay(true)?;
        senders.spawn(async move {
            let (mut latencies, mut answer) = (Vec::new(), Vec::with_capacity(1024));
            loop {
                let Some(request) = queue.lock().unwrap().pop() else { return Ok(latencies) };
                let sent = Instant::now();
                stream.write_all(&request).await?;
                answer.clear();
                while !answer.ends_with(b"\r\n\r\n") {
                    ensure!(
                        stream.read_buf(&mut answer).await? > 0
                            && answer.starts_with(b"HTTP/1.1 200"),
                        "a delivery was not acknowledged"
                    );
                }
                latencies.push(sent.elapsed());
            }
        });
    }
    let mut latencies = senders.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let per_second = count as f64 / started.elapsed().as_secs_f64();
    latencies.sort();
    Ok(Load { per_second, p99: latencies[count * 99 / 100], handled_per_second: 0.0 })
}
