//! A server that misbehaves below HTTP, which wiremock cannot do.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
};

pub(crate) const NO_ANSWER: &str = "";
pub(crate) const CUT_IN_HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-le";
pub(crate) const CUT_IN_BODY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{\"data\":[";

/// Reads one request from each connection, writes the next reply as it is, and hangs up.
pub(crate) struct Script {
    pub(crate) url: String,
    requests: Arc<AtomicUsize>,
}

impl Script {
    pub(crate) fn start(replies: &[&str]) -> Self {
        Self::on(closed_port().0, replies)
    }

    /// The last reply is repeated.
    pub(crate) fn on(socket: TcpSocket, replies: &[&str]) -> Self {
        let listener = socket.listen(8).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let replies: Vec<String> = replies.iter().map(|reply| (*reply).into()).collect();
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&requests);
        tokio::spawn(async move {
            loop {
                let mut stream = accept_request(&listener).await;
                let index = counter.fetch_add(1, Ordering::SeqCst).min(replies.len() - 1);
                // The client may hang up first, on an answer that is too long.
                stream.write_all(replies[index].as_bytes()).await.ok();
            }
        });
        Self { url, requests }
    }

    pub(crate) fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

/// A port that is ours, and refuses connections because it does not listen yet.
pub(crate) fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

pub(crate) fn whole(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub(crate) async fn accept_request(listener: &TcpListener) -> BufReader<TcpStream> {
    let mut stream = BufReader::new(listener.accept().await.unwrap().0);
    read_request(&mut stream).await;
    stream
}

pub(crate) async fn read_request(stream: &mut BufReader<TcpStream>) {
    let (mut line, mut length) = (String::new(), 0);
    while stream.read_line(&mut line).await.unwrap() > "\r\n".len() {
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().unwrap();
        }
        line.clear();
    }
    stream.read_exact(&mut vec![0; length]).await.unwrap();
}
