//! Sorts more lines of text than should be held in memory, through temporary files.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Lines, Result, Seek, Write};

const BYTES_IN_MEMORY: usize = 8 << 20;
/// Well below the usual limit on open files.
const MOST_FILES: usize = 128;

#[derive(Default)]
pub struct Sorter {
    lines: Vec<String>,
    bytes: usize,
    /// Each is sorted.
    files: Vec<File>,
}

impl Sorter {
    pub fn add(&mut self, line: String) -> Result<()> {
        self.bytes += line.capacity();
        self.lines.push(line);
        if self.bytes < BYTES_IN_MEMORY {
            return Ok(());
        }
        let files = if self.files.len() < MOST_FILES { Vec::new() } else { std::mem::take(&mut self.files) };
        let batch = Self { lines: std::mem::take(&mut self.lines), bytes: std::mem::take(&mut self.bytes), files };
        let mut file = BufWriter::new(tempfile::tempfile()?);
        batch.in_order(|line| writeln!(file, "{line}"))?;
        let mut file = file.into_inner()?;
        file.rewind()?;
        self.files.push(file);
        Ok(())
    }

    /// A line that was added several times comes once.
    pub fn in_order(mut self, mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
        self.lines.sort_unstable();
        let files = self.files.into_iter().map(|file| BufReader::new(file).lines());
        let mut sources: Vec<Box<dyn Iterator<Item = Result<String>>>> = vec![Box::new(self.lines.into_iter().map(Ok))];
        sources.extend(files.map(|lines: Lines<_>| Box::new(lines) as Box<dyn Iterator<Item = _>>));

        let mut heads = BinaryHeap::new();
        for (index, source) in sources.iter_mut().enumerate() {
            heads.extend(source.next().transpose()?.map(|line| Reverse((line, index))));
        }
        let mut last = None;
        while let Some(Reverse((line, index))) = heads.pop() {
            heads.extend(sources[index].next().transpose()?.map(|line| Reverse((line, index))));
            if last.as_ref() != Some(&line) {
                take(&line)?;
                last = Some(line);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_do_not_fit_in_memory_come_in_order_and_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let numbers: Vec<_> = (0..300).map(|_| random.u8(..)).collect();
        let mut sorter = Sorter::default();
        for number in &numbers {
            sorter.add(format!("{number:03}{}", " ".repeat(BYTES_IN_MEMORY / 100))).unwrap();
        }
        assert!(sorter.files.len() > 1);
        let mut sorted = Vec::new();
        let take = |line: &str| {
            sorted.push(line.trim().parse::<u8>().unwrap());
            Ok(())
        };
        sorter.in_order(take).unwrap();
        assert_eq!(sorted, Vec::from_iter(std::collections::BTreeSet::from_iter(numbers)));
    }
}
