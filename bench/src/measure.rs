//! Times rivals in alternating slices, so that a noisy machine slows all of them alike.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

const SLICES: usize = 41;
const SLICE: Duration = Duration::from_millis(4);

/// How many turns each side has at work that takes seconds.
pub const ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Compare,
    /// Our side alone and once, so that a profile shows nothing else.
    Profile,
}

impl Mode {
    pub fn rounds(self) -> usize {
        if self == Self::Compare { ROUNDS } else { 1 }
    }
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The median seconds that one call of each takes. Each returns whether its result was right.
pub fn race<const N: usize>(rivals: [&dyn Fn() -> bool; N]) -> [f64; N] {
    let time = |work: &dyn Fn() -> bool, calls: u32| {
        let started = Instant::now();
        for _ in 0..calls {
            assert!(black_box(work)(), "a rival gave the wrong result");
        }
        started.elapsed().as_secs_f64() / f64::from(calls)
    };
    let calls =
        rivals.map(|work| (SLICE.as_secs_f64() / time(work, 3).min(time(work, 3))).ceil() as u32);
    let rounds: Vec<[f64; N]> = (0..SLICES)
        .map(|_| std::array::from_fn(|index| time(rivals[index], calls[index])))
        .collect();
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()))
}

pub async fn seconds(work: impl Future) -> f64 {
    let started = Instant::now();
    black_box(work.await);
    started.elapsed().as_secs_f64()
}

/// The median seconds of `runs` calls of `work`, which is given each call's number.
pub async fn typical(runs: usize, work: impl AsyncFn(usize) -> Result<()>) -> Result<f64> {
    let mut samples = Vec::new();
    for number in 0..runs {
        let started = Instant::now();
        work(number).await?;
        samples.push(started.elapsed().as_secs_f64());
    }
    Ok(median(samples))
}

/// As [`race`], for two asynchronous rivals that take turns call by call.
pub async fn race_async<A, B>(
    calls: usize,
    mut first: impl AsyncFnMut() -> A,
    mut second: impl AsyncFnMut() -> B,
) -> [f64; 2] {
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..calls {
        samples[0].push(seconds(first()).await);
        samples[1].push(seconds(second()).await);
    }
    samples.map(median)
}

/// The anonymous memory that a process has resident.
pub fn anonymous_kib(pid: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1);
    Ok(kib.context("no RssAnon")?.parse()?)
}
