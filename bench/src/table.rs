//! Prints results as Markdown, a row at a time.

use std::time::Duration;

use crate::database::Engine;

/// What was timed, and the seconds that it took.
pub type Times = Vec<(&'static str, f64)>;

#[derive(Clone, Copy)]
pub enum Target {
    /// The other's time over ours is at least this.
    Faster(f64),
    /// Our time over the other's is at most this.
    Within(f64),
    None,
}

pub fn heading(section: &str) {
    println!(
        "\n### {section}\n\n| Work | Ours | Against | Its figure | Ratio | Target |\n| --- | --- | --- | --- | --- | --- |"
    );
}

/// Compares two times for the same work, given in seconds.
pub fn times(work: &str, ours: f64, against: &str, theirs: f64, target: Target) {
    let show = |seconds| format!("{:.2?}", Duration::from_secs_f64(seconds));
    row(work, &show(ours), against, &show(theirs), theirs / ours, target);
}

/// Compares two rates, given per second.
pub fn rates(work: &str, ours: f64, against: &str, theirs: f64, target: Target) {
    row(work, &format!("{ours:.0}/s"), against, &format!("{theirs:.0}/s"), ours / theirs, target);
}

pub fn row(work: &str, ours: &str, against: &str, theirs: &str, speedup: f64, target: Target) {
    let (ratio, target) = match target {
        Target::Faster(least) => {
            (format!("{speedup:.2}x speed"), verdict(format!("≥ {least}"), speedup >= least))
        }
        Target::Within(most) => (
            format!("{:.2}x cost", 1.0 / speedup),
            verdict(format!("≤ {most}"), 1.0 / speedup <= most),
        ),
        Target::None => (format!("{speedup:.2}x speed"), String::new()),
    };
    println!("| {work} | {ours} | {against} | {theirs} | {ratio} | {target} |");
}

/// A time that has no peer, with the limit that it must stay under if it has one.
pub fn alone(work: &str, time: Duration, limit: Option<Duration>) {
    println!("| {work} | {time:.2?} | | | | {} |", verdict_on(time, limit));
}

/// Each of the named times at a large size, beside that at a tenth of it.
pub fn tenfold(engine: Engine, [small, large]: [Times; 2], unit: &str, limit: Option<Duration>) {
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        let [time, other] = [large, small].map(Duration::from_secs_f64);
        let (cost, target) = (large / small, verdict_on(time, limit));
        println!(
            "| {engine:?}, {name} | {time:.2?} | a tenth of the {unit} | {other:.2?} | {cost:.2}x cost | {target} |"
        );
    }
}

/// A wait that was still not over after `patience`, which is longer than its limit.
pub fn gave_up(work: &str, patience: Duration, limit: Duration) {
    println!("| {work} | over {patience:?} | | | | {} |", verdict(format!("< {limit:?}"), false));
}

pub fn mebibytes(work: &str, size: f64, limit: f64) {
    println!(
        "| {work} | {size:.1} MiB | | | | {} |",
        verdict(format!("< {limit} MiB"), size < limit)
    );
}

pub fn rate_alone(work: &str, per_second: f64) {
    println!("| {work} | {per_second:.0}/s | | | | |");
}

pub fn not_measured(work: &str, reason: &str) {
    println!("| {work} | not measured: {reason} | | | | |");
}

fn verdict_on(time: Duration, limit: Option<Duration>) -> String {
    limit.map(|limit| verdict(format!("< {limit:?}"), time < limit)).unwrap_or_default()
}

fn verdict(target: String, is_met: bool) -> String {
    if is_met { target } else { format!("{target} **missed**") }
}
