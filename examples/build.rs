//! Joins the README's Rust blocks, so that its test runs against its program, as in a user's `main.rs`.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../README.md");
    let readme = fs::read_to_string("../README.md")?;
    let code: String = readme.split("```").filter_map(|block| block.strip_prefix("rust")).collect();
    assert!(code.contains("#[tokio::test]"), "the README has lost its test");
    let doctest = format!("```test_harness{code}```");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("README.md"), doctest)?)
}
