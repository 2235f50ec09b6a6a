//! Fluxis's two canonical forms, against a plain reference that builds a tree.
#![no_main]

use std::{collections::BTreeMap, fmt};

use fluxis::{
    Timestamp, Verifier,
    signature::{CanonicalForm, Clock, Signer},
};
use libfuzzer_sys::fuzz_target;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fuzz_target!(|body: &[u8]| {
    let tree = serde_json::from_slice::<Tree>(body).ok();
    for form in [CanonicalForm::Node, CanonicalForm::Go] {
        let expected = tree.as_ref().map(|tree| tree.print(form));
        let written = form.canonicalize(body).ok().map(|json| String::from_utf8(json).unwrap());
        assert_eq!(written, expected, "{form:?}");

        // The verifier reaches the second form by a shortcut of its own.
        let Some(signed) = expected else { continue };
        let headers = Signer::new("whsec_anything")
            .unwrap()
            .sign_content("", NOW, signed.as_bytes())
            .unwrap();
        let verifier = Verifier::new("whsec_anything").unwrap().with_clock(Clock::fixed(NOW));
        assert_eq!(verifier.authenticate(&headers, body).unwrap().body(), signed.as_bytes());
    }
});

/// Unlike `serde_json::Value`, this refuses a repeated key and treats no key as private.
enum Tree {
    Word(&'static str),
    Number(f64),
    Text(String),
    List(Vec<Tree>),
    Object(BTreeMap<String, Tree>),
}

impl Tree {
    fn print(&self, form: CanonicalForm) -> String {
        match self {
            Self::Word(word) => (*word).into(),
            Self::Number(n) if form == CanonicalForm::Go && n.to_bits() == (-0f64).to_bits() => {
                "-0".into()
            }
            Self::Number(n) => ryu_js::Buffer::new().format(*n).into(),
            Self::Text(text) => quote(text, form),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(|item| item.print(form)).collect();
                format!("[{}]", items.join(","))
            }
            Self::Object(members) => {
                let mut keys: Vec<_> = members.keys().collect();
                if form == CanonicalForm::Node {
                    keys.sort_by_key(|key| place_in_node(key));
                }
                let member = |key: &String| quote(key, form) + ":" + &members[key].print(form);
                format!("{{{}}}", keys.into_iter().map(member).collect::<Vec<_>>().join(","))
            }
        }
    }
}

fn place_in_node(key: &str) -> (u32, Vec<u16>) {
    let index = key.parse().ok().filter(|index: &u32| index.to_string() == key);
    (index.unwrap_or(u32::MAX), key.encode_utf16().collect())
}

fn quote(text: &str, form: CanonicalForm) -> String {
    let escape = |c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\u{8}' => r"\b".into(),
        '\u{c}' => r"\f".into(),
        '\n' => r"\n".into(),
        '\r' => r"\r".into(),
        '\t' => r"\t".into(),
        _ if c < ' ' || (form == CanonicalForm::Go && "&<>\u{2028}\u{2029}".contains(c)) => {
            format!("\\u{:04x}", c as u32)
        }
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeBuilder)
    }
}

struct TreeBuilder;

impl<'de> Visitor<'de> for TreeBuilder {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Word("null"))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        Ok(Tree::Word(if value { "true" } else { "false" }))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Tree, E> {
        Ok(Tree::Number(value as f64))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Tree, E> {
        Ok(Tree::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Tree, E> {
        Ok(Tree::Number(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Tree, E> {
        Ok(Tree::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Tree, A::Error> {
        let mut members = BTreeMap::new();
        while let Some((key, value)) = entries.next_entry()? {
            if members.insert(key, value).is_some() {
                return Err(A::Error::custom("repeated key"));
            }
        }
        Ok(Tree::Object(members))
    }
}
