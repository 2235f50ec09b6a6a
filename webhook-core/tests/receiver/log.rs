//! The log of the whole process: a thread's own subscriber would race with other tests over which
//! events are enabled. Each test finds its lines by a source of its own.

use std::{
    io,
    sync::{Mutex, Once},
};

static TEXT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Writer;

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        TEXT.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn capture() {
    static START: Once = Once::new();
    START.call_once(|| tracing_subscriber::fmt().with_writer(|| Writer).init());
}

pub(crate) fn lines_with(text: &str) -> Vec<String> {
    let log = String::from_utf8(TEXT.lock().unwrap().clone()).unwrap();
    log.lines().filter(|line| line.contains(text)).map(String::from).collect()
}
