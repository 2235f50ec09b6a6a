//! Writes the canonical form straight from serde_json's visitor, with no tree in between.

use std::{borrow::Cow, cmp::Ordering, fmt, ops::Range};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{CanonicalForm, Written, compare_as_node, sorts_by_bytes};

/// Doubles hold every integer up to here, so these print as they are.
const EXACT_INTEGERS: u64 = 1 << 53;

pub(super) fn write(form: CanonicalForm, body: &[u8]) -> Result<Written, &'static str> {
    let input = str::from_utf8(body).map_err(|_| "is not UTF-8")?;
    let mut writer = Writer {
        form,
        input,
        // Sorting an object's members takes as much room again.
        out: Vec::with_capacity(2 * input.len()),
        members: Vec::with_capacity(16),
        depends_on_form: false,
    };
    let mut deserializer = serde_json::Deserializer::from_str(input);
    match (&mut writer).deserialize(&mut deserializer).and_then(|()| deserializer.end()) {
        Ok(()) => Ok(Written { json: writer.out, depends_on_form: writer.depends_on_form }),
        Err(error) => Err(match error.to_string() {
            message if message.starts_with(REPEATED_KEY) => REPEATED_KEY,
            message if message.starts_with("recursion limit") => {
                "is nested more than 127 levels deep"
            }
            message if message.starts_with(OUT_OF_RANGE) => "has a number too large for a double",
            _ => "is not valid JSON",
        }),
    }
}

/// One of the two values would go unsigned.
const REPEATED_KEY: &str = "repeats a key in one object";

/// As serde_json words it.
const OUT_OF_RANGE: &str = "number out of range";

struct Writer<'de> {
    form: CanonicalForm,
    input: &'de str,
    out: Vec<u8>,
    /// The members of every object still open, innermost last.
    members: Vec<Member<'de>>,
    depends_on_form: bool,
}

struct Member<'de> {
    key: Cow<'de, str>,
    /// The key's first 8 bytes, which nearly always settle a comparison.
    prefix: u64,
    /// Where `"key":value,` is in the output.
    text: Range<usize>,
}

impl<'de> Member<'de> {
    #[inline]
    fn new(key: Cow<'de, str>, text: Range<usize>) -> Self {
        let prefix = match key.as_bytes().first_chunk() {
            Some(first) => u64::from_be_bytes(*first),
            None => key
                .bytes()
                .zip(1..)
                .fold(0, |prefix, (byte, place)| prefix | u64::from(byte) << (64 - 8 * place)),
        };
        Self { key, prefix, text }
    }

    #[inline]
    fn compare_bytes(&self, other: &Self) -> Ordering {
        self.prefix.cmp(&other.prefix).then_with(|| self.key.cmp(&other.key))
    }
}

/// Sorts `members`, and says whether that moved any.
#[inline]
fn sort<E: Error>(
    members: &mut [Member<'_>],
    compare: impl Fn(&Member<'_>, &Member<'_>) -> Ordering,
) -> Result<bool, E> {
    if members.is_sorted_by(|a, b| compare(a, b).is_lt()) {
        return Ok(false);
    }
    members.sort_unstable_by(&compare);
    if members.windows(2).any(|pair| compare(&pair[0], &pair[1]).is_eq()) {
        return Err(E::custom(REPEATED_KEY));
    }
    Ok(true)
}

impl Writer<'_> {
    /// For a string that had no escapes in the input, and so needs none.
    #[inline]
    fn write_plain(&mut self, text: &str) {
        self.out.reserve(text.len() + 2);
        self.out.push(b'"');
        self.out.extend_from_slice(text.as_bytes());
        self.out.push(b'"');
    }

    /// serde_json escapes exactly as `JSON.stringify` does.
    fn write_escaped<E: Error>(&mut self, text: &str) -> Result<(), E> {
        serde_json::to_writer(&mut self.out, text).map_err(E::custom)
    }

    fn write_token<E>(&mut self, token: &str) -> Result<(), E> {
        self.out.extend_from_slice(token.as_bytes());
        Ok(())
    }

    /// Every element was written with a comma after it; the last one gives way to the bracket.
    #[inline]
    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
    }

    /// Puts the members from `first` on, which end the output, in order.
    fn sort_members<E: Error>(&mut self, first: usize) -> Result<(), E> {
        let members = &mut self.members[first..];
        let Some(start) = members.first().map(|member| member.text.start) else { return Ok(()) };
        let is_plain = members.iter().all(|member| sorts_by_bytes(&member.key));
        self.depends_on_form |= !is_plain;
        let has_moved = match self.form {
            CanonicalForm::Node if !is_plain => {
                sort(members, |a, b| compare_as_node(&a.key, &b.key))?
            }
            _ => sort(members, |a, b| a.compare_bytes(b))?,
        };
        if has_moved {
            let end = self.out.len();
            for member in members {
                self.out.extend_from_within(member.text.clone());
            }
            self.out.copy_within(end.., start);
            self.out.truncate(end);
        }
        self.members.truncate(first);
        Ok(())
    }

    /// When the user's build turns on `arbitrary_precision`, serde_json presents a number as a map
    /// with a private key. Unlike the same key written in the body, that one lies outside the input.
    #[inline]
    fn marks_a_number(&self, key: &str) -> bool {
        !self.input.as_bytes().as_ptr_range().contains(&key.as_ptr())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Writer<'de> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Writer<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.write_token("null")
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.write_token(if value { "true" } else { "false" })
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        if value > EXACT_INTEGERS {
            return self.visit_f64(value as f64);
        }
        self.write_token(itoa::Buffer::new().format(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        if value.unsigned_abs() > EXACT_INTEGERS {
            return self.visit_f64(value as f64);
        }
        self.write_token(itoa::Buffer::new().format(value))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        if !value.is_finite() {
            return Err(E::custom(OUT_OF_RANGE));
        }
        if value == 0.0 && value.is_sign_negative() {
            self.depends_on_form = true;
            return self.write_token(if self.form == CanonicalForm::Go { "-0" } else { "0" });
        }
        self.write_token(ryu_js::Buffer::new().format_finite(value))
    }

    #[inline]
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<(), E> {
        self.write_plain(text);
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.write_escaped(text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        self.out.push(b'[');
        while elements.next_element_seed(&mut *self)?.is_some() {
            self.out.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let first = self.members.len();
        self.out.push(b'{');
        while let Some(key) = entries.next_key_seed(KeyText)? {
            let start = self.out.len();
            match &key {
                Cow::Borrowed(key) if self.marks_a_number(key) => {
                    self.out.pop();
                    let digits: String = entries.next_value()?;
                    return self.visit_f64(digits.parse().map_err(A::Error::custom)?);
                }
                Cow::Borrowed(key) => self.write_plain(key),
                Cow::Owned(key) => self.write_escaped(key)?,
            }
            self.out.push(b':');
            entries.next_value_seed(&mut *self)?;
            self.out.push(b',');
            self.members.push(Member::new(key, start..self.out.len()));
        }
        self.sort_members(first)?;
        self.close(b'}');
        Ok(())
    }
}

/// Reads a key, borrowing it unless it had escapes.
struct KeyText;

impl<'de> DeserializeSeed<'de> for KeyText {
    type Value = Cow<'de, str>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for KeyText {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_borrowed_str<E>(self, key: &'de str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(key))
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(Cow::Owned(key.into()))
    }
}
