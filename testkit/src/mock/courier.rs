//! Drains the outbox. The world is never locked while an endpoint runs, so it may call the API.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::future::join;
use jiff::Timestamp;

use super::{World, dispatch::Dispatch, faults::Duplicate, outbox::later};
use crate::{Answer, Profile, Target, TargetError, target::Sender};

pub(super) struct Courier<P: Profile> {
    world: Mutex<World<P>>,
    routes: Mutex<Routes>,
    /// One round of deliveries at a time, so that the clock moves in order.
    round: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(super) struct Routes {
    pub(super) service: Option<Sender>,
    pub(super) allows_remote: bool,
    /// Kept for their connections.
    by_url: HashMap<String, Target>,
}

impl Routes {
    const MAX_KEPT: usize = 100;

    fn target(&mut self, url: &str) -> Result<Target, TargetError> {
        if let Some(service) = &self.service {
            return Ok(Target {
                uri: crate::target::path_of(url)?,
                sender: Sender::clone(service),
            });
        }
        if let Some(target) = self.by_url.get(url) {
            return Ok(target.clone());
        }
        let target = if self.allows_remote { Target::remote_url(url) } else { Target::url(url) }?;
        if self.by_url.len() >= Self::MAX_KEPT {
            self.by_url.clear();
        }
        self.by_url.insert(url.into(), target.clone());
        Ok(target)
    }
}

impl<P: Profile> Courier<P> {
    pub(super) fn new() -> Self {
        Self {
            world: Mutex::new(World::new()),
            routes: Mutex::default(),
            round: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World<P>> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn routes(&self) -> MutexGuard<'_, Routes> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does `first`, then makes the attempts that fall due within `duration`, or all there are.
    pub(super) async fn deliver(
        &self,
        duration: Option<Duration>,
        first: impl FnOnce(&mut World<P>),
    ) {
        let _round = self.round.lock().await;
        first(&mut self.world());
        let end = duration.map(|duration| later(self.world().now, duration));
        loop {
            let Some(dispatch) = self.world().next_dispatch(end.unwrap_or(Timestamp::MAX)) else {
                break;
            };
            let answers = self.send(&dispatch).await;
            self.world().conclude(dispatch, answers);
        }
        if let Some(end) = end {
            self.world().now = end;
        }
    }

    async fn send(&self, dispatch: &Dispatch) -> Vec<Answer> {
        let target = match self.routes().target(&dispatch.url) {
            _ if dispatch.faults.is_dropped => return vec![Answer::none("it was lost on the way")],
            Ok(target) => target,
            Err(error) => {
                return vec![Answer::none(format_args!("{error}; see `Mock::deliver_into`"))];
            }
        };
        let send = || target.send(&dispatch.signed, P::DEADLINE);
        match dispatch.faults.duplicate {
            None => vec![send().await],
            Some(Duplicate::Following) => vec![send().await, send().await],
            Some(Duplicate::Concurrent) => <[_; 2]>::from(join(send(), send()).await).into(),
        }
    }
}
