//! Times each feature beside its peer or baseline, and prints the ratios. Run it with `bench/run`.

mod client;
mod drain;
mod inbox;
mod kit;
mod load;
mod measure;
mod payload;
mod servers;
#[path = "../../examples/shop/main.rs"]
mod shop;
mod table;
mod verify;

use anyhow::{Result, ensure};

const SECTIONS: [&str; 4] = ["verify", "client", "testkit", "inbox"];

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["child", "shop"] => shop::main(),
        ["child", "statement", base_url, rows] => client::report_peak_memory(base_url, rows),
        ["child", server] => servers::serve(server),
        ref sections => run(if sections.is_empty() { &SECTIONS } else { sections }),
    }
}

fn run(sections: &[&str]) -> Result<()> {
    ensure!(sections.iter().all(|name| SECTIONS.contains(name)), "the sections are {SECTIONS:?}");
    // One thread, so that the servers under test have the rest of the machine.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    for section in sections {
        table::heading(section);
        match *section {
            "verify" => verify::run(),
            "client" => runtime.block_on(client::run())?,
            "testkit" => runtime.block_on(kit::run())?,
            _ => runtime.block_on(inbox::run())?,
        }
    }
    Ok(())
}
