//! Puts the state machine behind wiremock.

use std::{
    io,
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::future::join;
use serde_json::{Value, json};
use tokio::{sync::Notify, task::AbortHandle};
use wiremock::{MockServer, Request, ResponseTemplate, matchers::any};

use super::{Call, Reply, Stall, World, courier::Courier, faults::CallFault, ok, refuse};
use crate::{Fixture, Profile};

/// Posting an event's JSON here makes it happen, for other processes.
pub const EMIT_PATH: &str = "/_testkit/emit";
/// wiremock keeps each request that it matched until it is reset.
const MAX_RETAINED_BYTES: usize = 16 * 1024 * 1024;
const REQUEST_OVERHEAD_BYTES: usize = 2048;
const NEVER: Duration = Duration::from_secs(24 * 60 * 60);

struct Api<P: Profile> {
    courier: Arc<Courier<P>>,
    was_called: Notify,
    retained_bytes: AtomicUsize,
}

/// The server lives as long as the task that this returns.
pub(super) async fn start<P: Profile>(
    listener: TcpListener,
    courier: Arc<Courier<P>>,
) -> AbortHandle {
    let server = MockServer::builder().listener(listener).disable_request_recording().start().await;
    let api =
        Arc::new(Api { courier, was_called: Notify::new(), retained_bytes: AtomicUsize::new(0) });
    api.mount(&server).await;
    // A responder cannot wait, so what a call sets off is delivered from here.
    let task = tokio::spawn(async move {
        loop {
            api.was_called.notified().await;
            api.courier.deliver(Some(Duration::ZERO), |_| {}).await;
            if api.retained_bytes.load(Ordering::Relaxed) > MAX_RETAINED_BYTES {
                api.retained_bytes.store(0, Ordering::Relaxed);
                // Queued for wiremock's lock together, so that no request comes between them.
                join(server.reset(), api.mount(&server)).await;
            }
        }
    });
    task.abort_handle()
}

impl<P: Profile> Api<P> {
    async fn mount(self: &Arc<Self>, server: &MockServer) {
        let [answering, rolling, losing] = [self; 3].map(Arc::clone);
        let answer = wiremock::Mock::given(any())
            .respond_with(move |request: &Request| answering.answer(request));
        let is_lost = move |request: &Request| {
            let (is_call, world) = (request.url.path() != EMIT_PATH, &mut *rolling.courier.world());
            world.calls += u64::from(is_call);
            is_call && world.dice.loses_answer()
        };
        let lose = wiremock::Mock::given(is_lost).respond_with_err(move |request: &Request| {
            let _lost = losing.carry_out(request);
            io::Error::from(io::ErrorKind::ConnectionReset)
        });
        join(server.register(answer), server.register(lose.with_priority(1))).await;
    }

    fn answer(&self, request: &Request) -> ResponseTemplate {
        if request.url.path() == EMIT_PATH {
            return respond::<P>(self.carry_out(request));
        }
        let trap = (request.method != "GET").then(|| self.courier.world().spring_trap()).flatten();
        if let Some(trap) = trap {
            if trap.stall == Stall::AfterEffect {
                let _unanswered = self.carry_out(request);
            }
            _ = trap.reached.send(());
            return ResponseTemplate::new(504).set_delay(NEVER);
        }
        let fault = self.courier.world().dice.roll_for_call();
        match fault {
            None => respond::<P>(self.carry_out(request)),
            Some(CallFault::Slow(delay)) => respond::<P>(self.carry_out(request)).set_delay(delay),
            Some(CallFault::ServerError) => {
                respond::<P>(refuse(503, "UNAVAILABLE", "injected fault"))
            }
            Some(CallFault::RateLimit) => {
                respond::<P>(refuse(429, "RATE_LIMITED", "injected fault"))
                    .insert_header("retry-after", "0")
            }
        }
    }

    fn carry_out(&self, request: &Request) -> Reply {
        self.retained_bytes
            .fetch_add(request.body.len() + REQUEST_OVERHEAD_BYTES, Ordering::Relaxed);
        let (call, world) = (Call::new(request), &mut *self.courier.world());
        let reply = if request.url.path() == EMIT_PATH {
            emit(world, call)
        } else {
            P::route(world, &call)
        };
        self.was_called.notify_one();
        reply
    }
}

/// The body must be sent as JSON, which a web page cannot do across origins.
fn emit<P: Profile>(world: &mut World<P>, mut call: Call<'_>) -> Reply {
    if call.field("provider") != P::NAME || !call.body["event"].is_object() {
        return refuse(
            400,
            "BAD_EVENT",
            "this is another provider's mock, or the body is not an event",
        );
    }
    let mut event = Fixture::from_json(call.body["event"].take(), fastrand::u128(..));
    if let Some(id) = call.body["delivery_id"].as_str() {
        event = event.delivery_id(id);
    }
    event.has_fixed_time = call.body["has_fixed_time"] == true;
    ok(json!({ "endpoints": world.emit(event) }))
}

fn respond<P: Profile>(reply: Reply) -> ResponseTemplate {
    match reply {
        Ok((status, Value::Null)) => ResponseTemplate::new(status),
        Ok((status, body)) => ResponseTemplate::new(status).set_body_json(body),
        Err(refusal) => ResponseTemplate::new(refusal.status)
            .set_body_json(P::error_body(refusal.code, refusal.message)),
    }
}
