use std::collections::VecDeque;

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

/// The cursors that a list has followed. It finds a cycle in constant memory: a short one at once,
/// and a longer one by Brent's method, before it has gone round three times.
pub(super) struct Trail {
    /// The newest first.
    recent: VecDeque<Cursor>,
    landmark: Option<Cursor>,
    count: u64,
}

impl From<Option<Cursor>> for Trail {
    fn from(start: Option<Cursor>) -> Self {
        Self { recent: start.into_iter().collect(), landmark: None, count: 0 }
    }
}

impl Trail {
    const RECENT: usize = 128;

    pub(super) fn last(&self) -> Option<Cursor> {
        self.recent.front().cloned()
    }

    /// Goes on to the cursor after `page`, if there is one.
    pub(super) fn follow<T>(&mut self, page: &Page<T>) -> Result<Option<Cursor>, Error> {
        match &page.next {
            None if page.has_more => Err(Error::new(
                ErrorKind::Incomplete,
                "the provider has more entries, and publishes no way to fetch them",
            )),
            None => Ok(None),
            Some(next) if page.items.is_empty() && self.recent.front() == Some(next) => Ok(None),
            Some(next) if self.landmark.as_ref() == Some(next) || self.recent.contains(next) => {
                Err(Error::new(
                    ErrorKind::Decode,
                    "the provider gave a cursor that it gave before, so the list would never end",
                ))
            }
            Some(next) => {
                self.count += 1;
                if self.count.is_power_of_two() {
                    self.landmark = Some(next.clone());
                }
                self.recent.truncate(Self::RECENT - 1);
                self.recent.push_front(next.clone());
                Ok(Some(next.clone()))
            }
        }
    }
}
