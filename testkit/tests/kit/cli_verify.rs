//! `sign` and `verify`, run as a program.

use testkit::Profile;
use webhook_core::signature::Key;

use crate::cli::{cli, run};

const NOW: &str = "1786124102";
const BODY: &str =
    r#"{"id":"evt_1","type":"x.y","note":"pão 🧀 a/b","data":{"z":[1.50,{}],"a":null}}"#;
const NOVEX: &str = testkit::novex::SECRET;

for_each_provider!(what_sign_prints_verifies);

async fn with_files(arguments: &[&str], files: &[(&str, &[u8])]) -> (i32, String) {
    let directory = tempfile::tempdir().unwrap();
    let mut command = cli(arguments);
    for (option, bytes) in files {
        std::fs::write(directory.path().join(option), bytes).unwrap();
        command.arg(format!("--{option}")).arg(directory.path().join(option));
    }
    run(&mut command).await
}

async fn sign(provider: &str, secret: &str, body: &str) -> String {
    with_files(
        &["sign", provider, "--secret", secret, "--timestamp", NOW],
        &[("body", body.as_bytes())],
    )
    .await
    .1
}

async fn verify(
    provider: &str,
    secret: &str,
    headers: impl AsRef<[u8]>,
    body: impl AsRef<[u8]>,
) -> (i32, String) {
    with_files(
        &["verify", provider, "--secret", secret, "--now", NOW],
        &[("headers", headers.as_ref()), ("body", body.as_ref())],
    )
    .await
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

async fn what_sign_prints_verifies<P: Profile>() {
    let (code, text) = verify(P::NAME, P::SECRET, sign(P::NAME, P::SECRET, BODY).await, BODY).await;
    assert!(code == 0 && text.starts_with("authentic"), "{text}");
}

#[tokio::test]
async fn a_header_dump_is_read_however_it_was_saved() {
    let secret = testkit::nexiuz::SECRET;
    let signed = sign("nexiuz", secret, BODY).await;
    assert!(signed.ends_with("content-type: application/json\n"), "curl would send a form");
    let headers: Vec<_> = signed.lines().map(|line| line.split_once(": ").unwrap()).collect();
    let each = |write: fn(&str, &str) -> String| {
        headers.iter().map(|(name, value)| write(name, value)).collect::<String>()
    };
    let dumps = [
        format!(
            "POST /hook HTTP/1.1\r\nHost: localhost:3000\r\nX-Empty:\r\n{}\r\n",
            each(|n, v| format!("{}: {v} \r\n", n.to_uppercase()))
        ),
        format!(
            "* Connected\n> POST / HTTP/2\n{}>\n< HTTP/2 401\n",
            each(|n, v| format!("> {n}: {v}\n"))
        ),
        format!(
            "curl 'http://localhost/' \\\n{}  --data-raw '{{}}'",
            each(|n, v| format!("  -H '{n}: {v}' \\\n"))
        ),
        format!("curl http://localhost/{} -d @body", each(|n, v| format!(" -H \"{n}: {v}\""))),
        each(|n, v| format!("  -H ^\"{n}: {v}^\" ^\r\n")),
        format!(":method:\nPOST\n{}", each(|n, v| format!("{n}:\n{v}\n"))),
        format!(
            "accept\n*/*\ncache-control\nno-cache\nconnection\nkeep-alive\n{}",
            each(|n, v| format!("{n}\n{v}\n"))
        ),
        each(|n, v| format!("{n}\t{v}\r")),
        format!("{{\n  host: 'localhost',\n{}}}", each(|n, v| format!("  '{n}': '{v}',\n"))),
        format!("{{{}\"a\":1}}", each(|n, v| format!("{n:?}:[{v:?}],"))),
        format!(
            "{{\"Request Headers\":{{\"headers\":[{}{{}}]}}}}",
            each(|n, v| format!("{{\"name\":{n:?},\"value\":{v:?}}},"))
        ),
        format!("\u{feff}{signed}"),
    ];
    for dump in dumps
        .iter()
        .map(|dump| dump.clone().into_bytes())
        .chain([utf16(&signed.replace('\n', "\r\n"))])
    {
        let (code, text) = verify("nexiuz", secret, &dump, BODY).await;
        assert_eq!(code, 0, "{}\n{text}", String::from_utf8_lossy(&dump));
    }
    assert!(verify("nexiuz", secret, "", BODY).await.1.contains("has no headers"));
}

#[tokio::test]
async fn a_changed_body_is_explained() {
    let indented = "{\n  \"id\": \"evt_1\",\n  \"type\": \"x.y\"\n}";
    let php = BODY.replace("pão 🧀 a/b", r"p\u00e3o \ud83e\uddc0 a\/b");
    let cases = [
        (BODY, format!("{BODY}\n").into_bytes(), "line end"),
        (BODY, format!("{BODY}\r\n").into_bytes(), "line end"),
        (&format!("{BODY}\n"), BODY.into(), "line end"),
        (indented, indented.replace('\n', "\r\n").into(), "line end"),
        (BODY, format!("\u{feff}{BODY}").into(), "byte order mark"),
        (BODY, utf16(&format!("{BODY}\r\n")), "another encoding"),
        (BODY, BODY.replace(',', ", ").replace("\":", "\": ").into(), "printed again"),
        (indented, br#"{"type":"x.y","id":"evt_1"}"#.into(), "printed again"),
        (&php, BODY.into(), "printed again"),
        (BODY, BODY.replace("evt_1", "evt_2").into(), "none of the usual mistakes"),
    ];
    for (sent, captured, cause) in cases {
        let (code, text) = verify("novex", NOVEX, sign("novex", NOVEX, sent).await, captured).await;
        assert!(code == 1 && text.contains(cause) && !text.contains(NOVEX), "{sent}: {text}");
    }
}

#[tokio::test]
async fn a_wrong_clock_key_or_scheme_is_explained() {
    let header = |key: &[u8], timestamp: &str, content: &[u8]| {
        format!(
            "novex-signature: t={timestamp},v1={}",
            Key::new(key.into()).unwrap().sign(None, timestamp.as_bytes(), content).to_hex()
        )
    };
    let (body, bare) = (BODY.as_bytes(), &NOVEX[6..]);
    let decoded = base64::Engine::decode(&base64::engine::general_purpose::STANDARD, bare).unwrap();
    let canonical = fluxis::signature::CanonicalForm::Node.canonicalize(body).unwrap();
    let cases = [
        (header(NOVEX.as_bytes(), "1786120000", body), "clock skew"),
        (header(NOVEX.as_bytes(), "1786124102000", body), "the timestamp is in milliseconds"),
        (header(&decoded, NOW, body), "decoded from base64, as at Nexiuz"),
        (header(bare.as_bytes(), NOW, body), "without `whsec_`"),
        (header(NOVEX.as_bytes(), NOW, &canonical), "signed the timestamp and canonical JSON"),
        (sign("nexiuz", NOVEX, BODY).await, "a nexiuz delivery, and its signature is right"),
        ("content-type: application/json".into(), "the headers are not as the provider sends them"),
    ];
    for (headers, cause) in cases {
        let (code, text) = verify("novex", NOVEX, headers, BODY).await;
        assert!(code == 1 && text.contains(cause), "{cause}: {text}");
    }
}

#[tokio::test]
async fn an_empty_compressed_or_reordered_body_is_explained() {
    let documented =
        r#"{"id":"e","object":"event","type":"x.y","data":{"object":"charge","id":"c"}}"#;
    let sorted = r#"{"data":{"id":"c","object":"charge"},"id":"e","object":"event","type":"x.y"}"#;
    let with_metadata =
        |body: &str, keys| body.replace(r#""c""#, &format!(r#""c","metadata":{keys}"#));
    let cases = [
        (documented.into(), Vec::new(), "empty"),
        (documented.into(), b"\x1f\x8b\x08\0".into(), "compressed"),
        (documented.into(), sorted.into(), "printed again"),
        (
            with_metadata(documented, r#"{"z":1,"a":2}"#),
            with_metadata(sorted, r#"{"a":2,"z":1}"#).into(),
            "keys are not in the order",
        ),
    ];
    for (sent, captured, expected) in cases {
        let (code, text) =
            verify("novex", NOVEX, sign("novex", NOVEX, &sent).await, captured).await;
        let (_, cause) = text.split_once("cause: ").unwrap();
        assert!(code == 1 && cause.contains(expected), "{expected}: {text}");
    }
}
