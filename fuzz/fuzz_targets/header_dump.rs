//! No file makes the command line's header reader panic or multiply its input, and text around a
//! well-formed header does not hide it.
#![no_main]

#[path = "../../testkit/src/bin/webhook-testkit/header_dump.rs"]
mod header_dump;

libfuzzer_sys::fuzz_target!(|dump: &[u8]| {
    assert!(header_dump::parse(dump).len() <= dump.len());

    let with_header = [b"POST / HTTP/1.1\r\n", dump, b"\r\nwebhook-id: msg_1\r\n"].concat();
    assert!(header_dump::parse(&with_header).contains(&("webhook-id".into(), "msg_1".into())));
});
