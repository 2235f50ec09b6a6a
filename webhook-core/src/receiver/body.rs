//! Reads the body of a request that anyone may have sent.

use std::pin::pin;

use bytes::{Buf, BufMut};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use super::Rejection;
use crate::signature::AuthError;

/// Bodies up to this size are never refused for room, so large ones cannot crowd out real events.
/// The server's own buffers for a connection are about as large.
const FREE_BYTES: usize = 16 * 1024;
const SHARED_BYTES: usize = 64 * 1024 * 1024;
/// The room that all larger bodies in this process share.
static ROOM: Semaphore = Semaphore::const_new(SHARED_BYTES);

/// A whole body, which holds its room until it is dropped.
pub(crate) struct Buffered {
    pub(crate) bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

pub(crate) async fn read(
    body: impl Body,
    limit: usize,
    deadline: Instant,
) -> Result<Buffered, Rejection> {
    timeout_at(deadline, read_whole(body, limit)).await.unwrap_or(Err(Rejection::BodyTimedOut))
}

async fn read_whole(body: impl Body, limit: usize) -> Result<Buffered, Rejection> {
    let too_large = || AuthError::BodyTooLarge { limit }.into();
    let declared = body.size_hint().lower();
    if declared > limit as u64 {
        return Err(too_large());
    }
    // Room is taken as bytes arrive: declaring a length costs a sender nothing.
    let mut buffered =
        Buffered { bytes: Vec::with_capacity((declared as usize).min(FREE_BYTES)), room: None };
    let mut body = pin!(body);
    while let Some(frame) = body.frame().await.map(|frame| frame.map_err(|_| Rejection::BodyBroken))
    {
        let Ok(data) = frame?.into_data() else { continue };
        let size = buffered.bytes.len().saturating_add(data.remaining());
        if size > limit {
            return Err(too_large());
        }
        buffered.make_room(size)?;
        buffered.bytes.put(data);
    }
    Ok(buffered)
}

impl Buffered {
    fn make_room(&mut self, size: usize) -> Result<(), Rejection> {
        let held = self.room.as_ref().map_or(0, SemaphorePermit::num_permits);
        let wanted = size.saturating_sub(FREE_BYTES).min(SHARED_BYTES) - held;
        if wanted > 0 {
            let more = ROOM.try_acquire_many(wanted as u32).map_err(|_| Rejection::Overloaded)?;
            match &mut self.room {
                Some(room) => room.merge(more),
                None => self.room = Some(more),
            }
        }
        Ok(())
    }
}
