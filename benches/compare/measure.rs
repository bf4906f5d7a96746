//! Timing, and printing results.

use std::time::Instant;

#[derive(Default)]
pub struct Table {
    pub missed: bool,
}

impl Table {
    pub fn row(&mut self, measure: &str, result: String, target: &str, met: bool) {
        self.missed |= !met;
        println!("| {measure} | {result} | {target} | {} |", if met { "yes" } else { "no" });
    }

    /// A figure that has no target.
    pub fn remark(&self, measure: &str, result: String) {
        println!("| {measure} | {result} | none | |");
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn p99(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() * 99 / 100]
}

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.
}

/// The CPU time that a process has used, in milliseconds.
pub fn cpu(process: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 10.).sum()
}
