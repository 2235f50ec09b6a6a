//! Times each feature beside its peer or baseline, and prints the ratios. Run it with `bench/run`.

mod acknowledge;
mod care;
mod client;
mod console;
mod database;
mod drain;
mod events;
mod fill;
mod kit;
mod large;
mod latency;
mod load;
mod measure;
mod migration;
mod payload;
mod payments;
mod relay;
mod sections;
mod servers;
#[path = "../../examples/shop/main.rs"]
mod shop;
mod sources;
mod table;
mod verify;
mod workers;

use anyhow::Result;

use crate::measure::Mode;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["child", "open"] => migration::open(),
        ["child", "shop"] => shop::main(),
        ["child", "statement", base_url, rows] => client::report_peak_memory(base_url, rows),
        ["child", server] => servers::serve(server),
        ["--ours", ref names @ ..] => sections::run(names, Mode::Profile),
        ref names => sections::run(names, Mode::Compare),
    }
}
