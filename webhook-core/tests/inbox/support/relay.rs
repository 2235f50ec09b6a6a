//! A TCP relay on loopback, which does to one client what networks and signals do.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
    task::JoinSet,
};
use url::Url;

const CHUNK_BYTES: usize = 64 * 1024;

/// When to freeze.
#[derive(Clone, Copy)]
pub(crate) enum Moment {
    /// The client sends `COMMIT`, which the server does not get.
    BeforeCommit,
    /// The server gets `COMMIT`, and the client no answer.
    AfterCommit,
    /// The client has been sent this many more bytes.
    Receiving(usize),
}

/// Connections are numbered as they come, so that a fault can spare the later ones.
#[derive(Default)]
struct Faults {
    accepted: u64,
    silent_below: u64,
    cut_below: u64,
    is_refusing: bool,
    is_frozen: bool,
}

#[derive(Default)]
struct Shared {
    faults: watch::Sender<Faults>,
    trap: Mutex<Option<Moment>>,
    /// Has a clone for each open connection.
    census: Arc<()>,
}

/// Dropping the last clone closes its connections.
#[derive(Clone)]
pub(crate) struct Relay {
    /// The database's URL, by way of the relay.
    pub(crate) url: String,
    shared: Arc<Shared>,
    _task: Arc<JoinSet<()>>,
}

impl Relay {
    pub(crate) async fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let server = SocketAddr::from(([127, 0, 0, 1], url.port().unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let (shared, mut task) = (Arc::<Shared>::default(), JoinSet::new());
        task.spawn(Arc::clone(&shared).serve(listener, server));
        Self { url: url.into(), shared, _task: Arc::new(task) }
    }

    /// The open connections carry nothing more, and are not closed. New ones work.
    pub(crate) fn silence(&self) {
        self.shared.faults.send_modify(|faults| faults.silent_below = faults.accepted);
    }

    /// Closes the open connections. New ones work.
    pub(crate) fn cut(&self) {
        self.shared.faults.send_modify(|faults| faults.cut_below = faults.accepted);
    }

    /// As a server's restart. It begins at once, and ends when the future does.
    pub(crate) fn restart(&self, downtime: Duration) -> impl Future<Output = ()> {
        self.shared.faults.send_modify(|faults| faults.is_refusing = true);
        self.cut();
        async move {
            tokio::time::sleep(downtime).await;
            self.shared.faults.send_modify(|faults| faults.is_refusing = false);
        }
    }

    /// From `moment` on the server sees a stopped process: nothing is read, sent or closed.
    pub(crate) fn freeze_at(&self, moment: Moment) {
        *self.shared.trap.lock().unwrap() = Some(moment);
    }

    pub(crate) async fn frozen(&self) {
        self.shared.until(|faults| faults.is_frozen).await;
    }

    pub(crate) fn thaw(&self) {
        self.shared.faults.send_modify(|faults| faults.is_frozen = false);
    }

    pub(crate) fn open_connections(&self) -> usize {
        Arc::strong_count(&self.shared.census) - 1
    }
}

impl Shared {
    async fn until(&self, condition: impl FnMut(&Faults) -> bool) {
        self.faults.subscribe().wait_for(condition).await.unwrap();
    }

    async fn serve(self: Arc<Self>, listener: TcpListener, server: SocketAddr) {
        let mut connections = JoinSet::new();
        for number in 0.. {
            let (client, _) = listener.accept().await.unwrap();
            self.faults.send_modify(|faults| faults.accepted = number + 1);
            if !self.faults.borrow().is_refusing {
                connections.spawn(Arc::clone(&self).connect(number, client, server));
            }
        }
    }

    async fn connect(
        self: Arc<Self>,
        number: u64,
        mut client: TcpStream,
        server: SocketAddr,
    ) -> io::Result<()> {
        let _counted = Arc::clone(&self.census);
        let socket = TcpSocket::new_v4()?;
        // Small, so that a server that sends to a frozen client soon has to wait.
        socket.set_recv_buffer_size(4 * CHUNK_BYTES as u32)?;
        let mut server = socket.connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::select! {
            biased;
            () = self.until(|faults| number < faults.cut_below) => Ok(()),
            ended = self.carry(number, from_client, to_server, true) => ended,
            ended = self.carry(number, from_server, to_client, false) => ended,
        }
    }

    async fn carry(
        &self,
        number: u64,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        is_from_client: bool,
    ) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            let chunk = &buffer[..length];
            if !matches!(self.spring_trap(chunk, is_from_client), Some(Moment::AfterCommit)) {
                self.until(|faults| !faults.is_frozen && number >= faults.silent_below).await;
            }
            if chunk.is_empty() {
                return Ok(());
            }
            to.write_all(chunk).await?;
        }
    }

    /// Freezes if `chunk` is the moment to.
    fn spring_trap(&self, chunk: &[u8], is_from_client: bool) -> Option<Moment> {
        // Not the `COMMITTED` of an isolation level.
        let is_commit = |word: &[u8]| word.starts_with(b"COMMIT") && word[6] != b'T';
        let sprung = self.trap.lock().unwrap().take_if(|moment| match moment {
            Moment::BeforeCommit | Moment::AfterCommit => {
                is_from_client && chunk.windows(7).any(is_commit)
            }
            Moment::Receiving(_) if is_from_client => false,
            Moment::Receiving(left) => {
                *left = left.saturating_sub(chunk.len());
                *left == 0
            }
        })?;
        self.faults.send_modify(|faults| faults.is_frozen = true);
        Some(sprung)
    }
}
