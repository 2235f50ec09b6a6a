use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{
    Stream, StreamExt, TryStreamExt, future,
    stream::{self, BoxStream},
};

use super::{
    Error,
    page::{Cursor, Page, Trail},
};

/// A list that is fetched a page at a time, as it is read. It ends after its first error.
///
/// Read it with [`next`](Self::next) or [`to_vec`](Self::to_vec), or as a `futures::Stream`.
#[must_use = "nothing is fetched until the list is read"]
pub struct Listing<T> {
    steps: BoxStream<'static, Result<Step<T>, Error>>,
    checkpoint: Option<Cursor>,
}

enum Step<T> {
    Entry(T),
    /// Follows a page's entries, so it is reached only when the caller is done with them.
    Checkpoint(Cursor),
}

impl<T: Send + 'static> Listing<T> {
    /// For provider crates: the pages that `fetch` gives, from `start` on.
    pub fn new<C, F>(
        context: &C,
        start: Option<Cursor>,
        fetch: impl Fn(C, Option<Cursor>) -> F + Send + 'static,
    ) -> Self
    where
        C: Clone + Send + 'static,
        F: Future<Output = Result<Page<T>, Error>> + Send + 'static,
    {
        let context = context.clone();
        let start = start.filter(|cursor| !cursor.as_str().is_empty());
        let pages = stream::try_unfold(Some(Trail::from(start.clone())), move |trail| {
            let fetching = trail.map(|trail| (fetch(context.clone(), trail.last()), trail));
            async move {
                let Some((page, mut trail)) = fetching else { return Ok::<_, Error>(None) };
                let page = page.await?;
                let next = trail.follow(&page).transpose();
                let trail = matches!(next, Some(Ok(_))).then_some(trail);
                let entries = page.items.into_iter().map(Step::Entry).map(Ok);
                let steps = entries.chain(next.map(|next| next.map(Step::Checkpoint)));
                Ok(Some((stream::iter(steps), trail)))
            }
        });
        Self { steps: pages.try_flatten().fuse().boxed(), checkpoint: start }
    }

    /// For provider crates: drops the entries for which `keep` is false.
    pub fn only(self, keep: impl Fn(&T) -> bool + Send + 'static) -> Self {
        let steps = self.steps.try_filter(move |step| {
            future::ready(!matches!(step, Step::Entry(entry) if !keep(entry)))
        });
        Self { steps: steps.boxed(), ..self }
    }

    /// The next entry.
    pub async fn next(&mut self) -> Option<Result<T, Error>> {
        StreamExt::next(self).await
    }

    /// The next entry, for `while let Some(entry) = list.try_next().await?`.
    pub async fn try_next(&mut self) -> Result<Option<T>, Error> {
        TryStreamExt::try_next(self).await
    }

    /// Reads the whole list into memory.
    pub async fn to_vec(self) -> Result<Vec<T>, Error> {
        self.try_collect().await
    }

    /// Where to resume. It points at the start of the page last read from, so resuming may repeat
    /// entries and skips none. Once there is one, it never goes back to `None`.
    pub fn checkpoint(&self) -> Option<&Cursor> {
        self.checkpoint.as_ref()
    }
}

impl<T> Stream for Listing<T> {
    type Item = Result<T, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(step) = ready!(self.steps.poll_next_unpin(context)?) {
            match step {
                Step::Entry(entry) => return Poll::Ready(Some(Ok(entry))),
                Step::Checkpoint(cursor) => self.checkpoint = Some(cursor),
            }
        }
        Poll::Ready(None)
    }
}

impl<T> fmt::Debug for Listing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").field("checkpoint", &self.checkpoint).finish_non_exhaustive()
    }
}
