//! Any body, as an event of all three providers: no panic, and what parses reads back equal.
#![no_main]

use libfuzzer_sys::fuzz_target;
use serde::{Serialize, de::DeserializeOwned};
use webhook_core::Provider;

fuzz_target!(|body: &[u8]| {
    check::<nexiuz::Nexiuz>(body);
    check::<fluxis::Fluxis>(body);
    check::<novex::Novex>(body);
});

fn check<P: Provider<Event: PartialEq + Serialize + DeserializeOwned>>(body: &[u8]) {
    let key = P::event_key(None, body);
    let Ok(json) = str::from_utf8(body) else { return };
    match P::parse(json) {
        Ok(event) => {
            let queued = serde_json::to_string(&event).unwrap();
            let read_back: P::Event = serde_json::from_str(&queued).unwrap();
            assert_eq!(read_back, event);
            assert_eq!(P::summarize(&read_back), P::summarize(&event));
            // An event with serde_json's reserved key is queued as a string of its JSON.
            let queued = serde_json::from_str::<String>(&queued).unwrap_or(queued);
            assert_eq!(P::event_key(None, queued.as_bytes()), key);
        }
        // An error goes into a log line.
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
}
