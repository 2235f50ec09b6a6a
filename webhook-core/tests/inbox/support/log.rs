//! What a test logs. Only its own thread is heard, so it must run on a runtime of one thread.

use std::{cell::RefCell, io, sync::Once};

thread_local!(static LOG: RefCell<Option<String>> = const { RefCell::new(None) });

pub(crate) struct Log;

impl Log {
    pub(crate) fn capture() -> Self {
        // Global, because a thread's own subscriber races with others over which events are enabled.
        static SUBSCRIBE: Once = Once::new();
        SUBSCRIBE.call_once(|| {
            let subscriber = tracing_subscriber::fmt()
                .with_max_level(tracing::Level::TRACE)
                .with_writer(|| Self)
                .finish();
            tracing::subscriber::set_global_default(subscriber).unwrap();
        });
        LOG.set(Some(String::new()));
        Self
    }

    pub(crate) fn text(&self) -> String {
        LOG.with_borrow(Clone::clone).unwrap()
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.as_mut().map(|log| *log += &String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
