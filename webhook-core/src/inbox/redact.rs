//! Showing a body without its personal data.
//!
//! Only what is known to be harmless is shown, so a field that a provider adds stays hidden. A value
//! needs a known name, a known place and the expected shape. An unknown name is hidden as well,
//! since a name can be an address.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{EntryId, Inbox, InboxError};

const HIDDEN: &str = "[hidden]";

/// What a known field should hold.
#[derive(Clone, Copy)]
enum Shape {
    /// More of the event, whose fields are judged in turn.
    Event,
    Word,
    Id,
    Number,
    Time,
    /// Its name is harmless, and its value is not.
    Personal,
}

impl Shape {
    fn of(name: &str) -> Option<Self> {
        Some(match name {
            "data" | "object" => Self::Event,
            "type"
            | "notification_type"
            | "payment_request_type"
            | "status"
            | "environment"
            | "currency"
            | "payment_method"
            | "direction" => Self::Word,
            "id"
            | "payment_request_id"
            | "point_of_sale_id"
            | "account_id"
            | "reference"
            | "reference_id"
            | "external_reference_id" => Self::Id,
            "amount" | "fee_amount" | "net_amount" | "gross_amount" | "expected_amount"
            | "schema_version" => Self::Number,
            "timestamp" | "created_at" | "updated_at" | "paid_at" | "available_at" => Self::Time,
            "customer" | "payer" | "name" | "email" | "document" | "phone" | "address"
            | "description" | "metadata" => Self::Personal,
            _ => return None,
        })
    }

    fn fits(self, text: &str) -> bool {
        let is_made_of = |is_allowed: fn(&u8) -> bool, signs: &[u8]| {
            text.len() <= 64 && text.bytes().all(|byte| is_allowed(&byte) || signs.contains(&byte))
        };
        let digits = text.bytes().filter(u8::is_ascii_digit).count();
        match self {
            Self::Event | Self::Word => {
                is_made_of(u8::is_ascii_lowercase, b"._")
                    || is_made_of(u8::is_ascii_uppercase, b"._")
            }
            // A phone, tax or card number has ten digits or more.
            Self::Number => digits < 10 && is_made_of(u8::is_ascii_digit, b"-."),
            Self::Id => {
                let has_letters = text.bytes().any(|byte| byte.is_ascii_alphabetic());
                let is_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
                is_made_of(u8::is_ascii_alphanumeric, b"-_")
                    && digits > 0
                    && (has_letters || is_uuid || digits < 10)
            }
            Self::Time => text.parse::<Timestamp>().is_ok(),
            Self::Personal => false,
        }
    }

    fn redact(self, value: Value) -> Value {
        match (self, value) {
            (Self::Event, Value::Object(fields)) => redact_fields(fields),
            (Self::Event, Value::Array(items)) if items.iter().all(Value::is_object) => {
                items.into_iter().map(|item| self.redact(item)).collect()
            }
            (_, Value::Null) => Value::Null,
            (_, Value::String(text)) if self.fits(&text) => text.into(),
            (_, Value::Number(number)) if self.fits(&number.to_string()) => number.into(),
            _ => HIDDEN.into(),
        }
    }
}

fn redact_fields(fields: Map<String, Value>) -> Value {
    let count = fields.len();
    let known = fields.into_iter().filter_map(|(name, value)| {
        let value = Shape::of(&name)?.redact(value);
        Some((name, value))
    });
    let mut shown: Map<_, _> = known.collect();
    if count > shown.len() {
        shown.insert("[other fields]".into(), format!("[{} hidden]", count - shown.len()).into());
    }
    shown.into()
}

impl Inbox {
    /// An event's body as indented JSON, with only what is known to be harmless: types, statuses,
    /// ids, amounts and times. `None` once it is purged.
    pub async fn redacted_body(&self, id: EntryId) -> Result<Option<String>, InboxError> {
        let redact = |body: Vec<u8>| match serde_json::from_slice(&body) {
            Ok(fields) => redact_fields(fields),
            Err(_) => format!("[hidden: {} bytes that are not a JSON object]", body.len()).into(),
        };
        Ok(self.body(id).await?.map(|body| format!("{:#}", redact(body))))
    }
}
