//! Authenticates a request without letting its size hold up any smaller one.
//!
//! Anyone can send a body that takes tens of milliseconds to refuse. So only ordinary bodies are
//! checked on the async threads. The others take turns on a few blocking threads, in lanes by cost.

use std::{borrow::Cow, panic::resume_unwind, sync::LazyLock, thread::available_parallelism};

use http::{HeaderName, header::CONTENT_ENCODING};
use jiff::Timestamp;
use tokio::{
    sync::Semaphore,
    task::spawn_blocking,
    time::{Instant, timeout_at},
};

use super::Rejection;
use crate::{
    Identity, Provider,
    signature::{Delivery, Headers, Verifier},
};

// Costs are in bytes through the MAC.
const COST_OF_A_PARSED_BYTE: usize = 32;
const ORDINARY_COST: usize = 128 * 1024;
const MODERATE_COST: usize = 2 * 1024 * 1024;

static MODERATE_LANE: LazyLock<Semaphore> = LazyLock::new(lane);
static HEAVY_LANE: LazyLock<Semaphore> = LazyLock::new(lane);

/// A quarter of the cores, so that both lanes together leave half for everything else.
fn lane() -> Semaphore {
    Semaphore::new(available_parallelism().map_or(1, |cores| (cores.get() / 4).max(1)))
}

/// What a [`Delivery`] tells, in a form that can leave the thread that checked it.
pub(super) struct Authentic<'a> {
    pub(super) identity: Identity,
    #[cfg_attr(not(feature = "__inbox"), expect(dead_code, reason = "only the inbox keeps it"))]
    pub(super) signed_at: Timestamp,
    pub(super) body: Cow<'a, [u8]>,
}

impl<'a> Authentic<'a> {
    fn of<P: Provider>(delivery: Delivery<'a, P>) -> Self {
        Self { identity: delivery.identity(), signed_at: delivery.signed_at(), body: delivery.body }
    }

    fn into_owned(self) -> Authentic<'static> {
        Authentic { body: self.body.into_owned().into(), ..self }
    }
}

/// A body that gets no turn by `deadline` is refused as [`Rejection::Overloaded`].
pub(super) async fn authenticate<'a, P: Provider>(
    verifier: &Verifier<P>,
    headers: &'a (impl Headers + ?Sized),
    body: &'a [u8],
    deadline: Instant,
) -> Result<Authentic<'a>, Rejection> {
    let Some(lane) = lane_for(verifier, body) else {
        return Ok(Authentic::of(verifier.authenticate(headers, body)?));
    };
    let Ok(Ok(turn)) = timeout_at(deadline, lane.acquire()).await else {
        return Err(Rejection::Overloaded);
    };
    let (verifier, headers, body) = (verifier.clone(), copy::<P>(headers), body.to_vec());
    let checking = spawn_blocking(move || {
        // Held here, or a sender could free its turn by hanging up while the work goes on.
        let _turn = turn;
        Ok(Authentic::of(verifier.authenticate(&headers, &body)?).into_owned())
    });
    checking.await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => resume_unwind(panic),
        Err(_runtime_is_stopping) => Err(Rejection::Overloaded),
    })
}

fn lane_for<P: Provider>(verifier: &Verifier<P>, body: &[u8]) -> Option<&'static Semaphore> {
    let cost = body.len().saturating_mul(if P::PARSES_BODY { COST_OF_A_PARSED_BYTE } else { 1 });
    if cost <= ORDINARY_COST || body.len() > verifier.max_body_bytes() {
        None
    } else if cost <= MODERATE_COST {
        Some(&MODERATE_LANE)
    } else {
        Some(&HEAVY_LANE)
    }
}

/// The headers that a verifier reads.
fn copy<P: Provider>(headers: &(impl Headers + ?Sized)) -> Vec<(HeaderName, Vec<u8>)> {
    let mut copies = Vec::new();
    for name in P::header_names().into_iter().cloned().chain([CONTENT_ENCODING]) {
        copies.extend(headers.values(&name).map(|value| (name.clone(), value.to_vec())));
    }
    copies
}
