//! An instance on a thread and a runtime of its own, so that it can be killed and frozen whole.

use std::time::Duration;

use novex::{Inbox, Worker};
use testkit::novex::Fixture;
use tokio::sync::{mpsc, oneshot};

use crate::support::{runtime, status};

enum Order {
    Deliver(Fixture, oneshot::Sender<u16>),
    Freeze(Duration),
}

/// Dropping it kills it.
pub(super) struct Process {
    orders: mpsc::UnboundedSender<Order>,
    _life: oneshot::Sender<()>,
}

impl Process {
    pub(super) fn start(url: &str, worker: impl FnOnce(&Inbox) -> Worker + Send + 'static) -> Self {
        let ((orders, ordered), (life, killed)) = (mpsc::unbounded_channel(), oneshot::channel());
        let url = url.to_owned();
        std::thread::spawn(move || {
            runtime().block_on(async {
                tokio::select! {
                    _ = killed => {}
                    () = live(&url, worker, ordered) => {}
                }
            });
        });
        Self { orders, _life: life }
    }

    /// Whether it answered 200.
    pub(super) fn deliver(&self, event: &Fixture) -> impl Future<Output = bool> + use<> {
        let (answer, answered) = oneshot::channel();
        self.order(Order::Deliver(event.clone(), answer));
        async { answered.await == Ok(200) }
    }

    /// As SIGSTOP, and SIGCONT after `time`.
    pub(super) fn freeze(&self, time: Duration) {
        self.order(Order::Freeze(time));
    }

    fn order(&self, order: Order) {
        assert!(self.orders.send(order).is_ok(), "an instance stopped by itself");
    }
}

async fn live(
    url: &str,
    worker: impl FnOnce(&Inbox) -> Worker,
    mut orders: mpsc::UnboundedReceiver<Order>,
) {
    // A start may meet a fault too, and is then tried again, as by a supervisor.
    let inbox = loop {
        match Inbox::open(url).await {
            Ok(inbox) => break inbox,
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    };
    let serve = async {
        while let Some(order) = orders.recv().await {
            match order {
                Order::Freeze(time) => std::thread::sleep(time),
                Order::Deliver(event, answer) => {
                    let inbox = inbox.clone();
                    tokio::spawn(async move { answer.send(status(&inbox, &event).await) });
                }
            }
        }
    };
    tokio::select! {
        () = serve => {}
        stopped = worker(&inbox).run() => panic!("the worker stopped: {stopped:?}"),
    }
}
