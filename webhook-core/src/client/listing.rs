use std::{
    collections::VecDeque,
    fmt,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, Stream, TryStreamExt, future::BoxFuture};

use super::{Error, ErrorKind};

crate::id! {
    /// A position in a list. Save it as text, and give it back to go on from there.
    Cursor;
}

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page<T> {
    /// The entries.
    pub items: Vec<T>,
    /// Where the next page starts, if the provider said.
    pub next: Option<Cursor>,
    /// Whether more entries may exist. If so and there is no `next`, they cannot be fetched.
    pub has_more: bool,
}

impl<T> Page<T> {
    /// A page that is followed by another if `next` is there and not empty.
    pub fn new(items: Vec<T>, next: Option<Cursor>) -> Self {
        let next = next.filter(|cursor| !cursor.as_str().is_empty());
        Self { items, has_more: next.is_some(), next }
    }
}

type Fetching<T> = BoxFuture<'static, Result<Page<T>, Error>>;

/// A list that is fetched a page at a time, as it is read. It ends after its first error.
///
/// Read it with [`next`](Self::next) or [`to_vec`](Self::to_vec), or as a `futures::Stream`.
#[must_use = "nothing is fetched until the list is read"]
pub struct Listing<T> {
    fetch: Box<dyn Fn(Option<Cursor>) -> Fetching<T> + Send>,
    keep: Box<dyn Fn(&T) -> bool + Send>,
    items: std::vec::IntoIter<T>,
    checkpoint: Option<Cursor>,
    seen: SeenCursors,
    then: Then<T>,
}

/// What to do once the items at hand are read.
enum Then<T> {
    Fetch(Option<Cursor>),
    Await(Fetching<T>),
    Fail(Error),
    End,
}

impl<T: Send + 'static> Listing<T> {
    /// For provider crates: the pages that `fetch` gives, from `start` on.
    #[doc(hidden)]
    pub fn new<
        C: Clone + Send + 'static,
        F: Future<Output = Result<Page<T>, Error>> + Send + 'static,
    >(
        context: &C,
        start: Option<Cursor>,
        fetch: impl Fn(C, Option<Cursor>) -> F + Send + 'static,
    ) -> Self {
        let context = context.clone();
        let start = start.filter(|cursor| !cursor.as_str().is_empty());
        Self {
            fetch: Box::new(move |cursor| fetch(context.clone(), cursor).boxed()),
            keep: Box::new(|_| true),
            items: Vec::new().into_iter(),
            checkpoint: start.clone(),
            seen: SeenCursors::default(),
            then: Then::Fetch(start),
        }
    }

    /// For provider crates: drops the entries for which `keep` is false.
    #[doc(hidden)]
    pub fn only(self, keep: impl Fn(&T) -> bool + Send + 'static) -> Self {
        let earlier = self.keep;
        Self { keep: Box::new(move |entry| earlier(entry) && keep(entry)), ..self }
    }

    /// The next entry.
    pub async fn next(&mut self) -> Option<Result<T, Error>> {
        poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }

    /// The next entry, for `while let Some(entry) = list.try_next().await?`.
    pub async fn try_next(&mut self) -> Result<Option<T>, Error> {
        self.next().await.transpose()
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

    fn after(&mut self, page: &Page<T>) -> Then<T> {
        match &page.next {
            None if page.has_more => Then::Fail(Error::new(
                ErrorKind::Incomplete,
                "the provider has more entries, and publishes no way to fetch them",
            )),
            None => Then::End,
            Some(_) if page.items.is_empty() && page.next == self.checkpoint => Then::End,
            Some(next) if self.seen.contains(next) => Then::Fail(Error::new(
                ErrorKind::Decode,
                "the provider gave a cursor that it gave before, so the list would never end",
            )),
            Some(next) => Then::Fetch(Some(next.clone())),
        }
    }
}

// No field is ever pinned in place.
impl<T> Unpin for Listing<T> {}

impl<T: Send + 'static> Stream for Listing<T> {
    type Item = Result<T, Error>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            if let Some(item) = this.items.find(&this.keep) {
                return Poll::Ready(Some(Ok(item)));
            }
            if let Then::Await(fetching) = &mut this.then {
                this.then = match ready!(fetching.poll_unpin(context)) {
                    Ok(page) => {
                        let then = this.after(&page);
                        this.items = page.items.into_iter();
                        then
                    }
                    Err(error) => Then::Fail(error),
                };
                continue;
            }
            match std::mem::replace(&mut this.then, Then::End) {
                Then::Fetch(cursor) => {
                    // Asking for more shows that the caller is done with every earlier entry.
                    this.checkpoint.clone_from(&cursor);
                    this.seen.extend(cursor.clone());
                    this.then = Then::Await((this.fetch)(cursor));
                }
                Then::Fail(error) => return Poll::Ready(Some(Err(error))),
                Then::Await(_) | Then::End => return Poll::Ready(None),
            }
        }
    }
}

impl<T> fmt::Debug for Listing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").field("checkpoint", &self.checkpoint).finish_non_exhaustive()
    }
}

/// Finds a cycle of cursors in constant memory: a short one at once, and a longer one by Brent's
/// method, before it has gone round three times.
#[derive(Default)]
struct SeenCursors {
    recent: VecDeque<Cursor>,
    landmark: Option<Cursor>,
    count: u64,
}

impl SeenCursors {
    const RECENT: usize = 128;

    fn contains(&self, cursor: &Cursor) -> bool {
        self.landmark.as_ref() == Some(cursor) || self.recent.contains(cursor)
    }

    fn extend(&mut self, cursor: Option<Cursor>) {
        let Some(cursor) = cursor else { return };
        self.count += 1;
        if self.count.is_power_of_two() {
            self.landmark = Some(cursor.clone());
        }
        self.recent.truncate(Self::RECENT - 1);
        self.recent.push_front(cursor);
    }
}
