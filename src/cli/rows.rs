//! Prints rows and notes as a table, JSON or CSV, one row at a time.

use std::io::Write;

use serde::Serialize;
use serde_json::{Value, json};

use crate::finding::printable;

/// A table's columns are as wide as its first rows need.
const ROWS_MEASURED: usize = 5000;
const WIDEST_COLUMN: usize = 90;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum RowFormat {
    Table,
    Json,
    Csv,
}

/// Fields of a row, by their names in JSON.
pub struct Columns {
    pub table: &'static [&'static str],
    pub csv: &'static [&'static str],
}

pub struct RowWriter<W: Write> {
    out: W,
    format: RowFormat,
    columns: &'static [&'static str],
    count: usize,
    unmeasured: Vec<Vec<String>>,
    widths: Vec<usize>,
}

impl<W: Write> RowWriter<W> {
    pub fn new(out: W, format: RowFormat, columns: &Columns) -> std::io::Result<Self> {
        let columns = if format == RowFormat::Table { columns.table } else { columns.csv };
        let mut writer = Self { out, format, columns, count: 0, unmeasured: Vec::new(), widths: Vec::new() };
        match format {
            RowFormat::Table => writer.unmeasured.push(columns.iter().map(|name| heading(name)).collect()),
            RowFormat::Json => writer.out.write_all(b"{\"rows\": [")?,
            RowFormat::Csv => writer.write_csv(columns.iter().map(ToString::to_string).collect(), "note")?,
        }
        Ok(writer)
    }

    pub fn row(&mut self, row: &impl Serialize) -> std::io::Result<()> {
        self.count += 1;
        if self.format == RowFormat::Json {
            self.out.write_all(if self.count == 1 { b"\n  " } else { b",\n  " })?;
            return Ok(serde_json::to_writer(&mut self.out, row)?);
        }
        let row = json!(row);
        let cells = self.columns.iter().map(|name| printable(&cell(&row[name]))).collect();
        if self.format == RowFormat::Csv {
            return self.write_csv(cells, "");
        }
        self.unmeasured.push(cells);
        if self.count >= ROWS_MEASURED { self.write_table() } else { Ok(()) }
    }

    /// In CSV each note is a row that is empty but for its last cell.
    pub fn finish(mut self, notes: &[String]) -> std::io::Result<()> {
        match self.format {
            RowFormat::Json => writeln!(self.out, "\n], \"notes\": {:#}}}", json!(notes))?,
            RowFormat::Csv => {
                for note in notes {
                    self.write_csv(vec![String::new(); self.columns.len()], &printable(note))?;
                }
            }
            RowFormat::Table => {
                self.write_table()?;
                for note in notes {
                    writeln!(self.out, "note: {}", printable(note))?;
                }
            }
        }
        self.out.flush()
    }

    fn write_csv(&mut self, cells: Vec<String>, note: &str) -> std::io::Result<()> {
        let mut record = csv::WriterBuilder::new().buffer_capacity(512).from_writer(Vec::new());
        record.write_record(cells.iter().map(String::as_str).chain([note]).map(without_formula))?;
        self.out.write_all(&record.into_inner().map_err(|error| error.into_error())?)
    }

    fn write_table(&mut self) -> std::io::Result<()> {
        if self.widths.is_empty() {
            for column in 0..self.columns.len() {
                let widest = self.unmeasured.iter().map(|cells| cells[column].chars().count()).max();
                self.widths.push(widest.unwrap_or_default().min(WIDEST_COLUMN));
            }
        }
        for cells in self.unmeasured.drain(..) {
            let mut line = String::new();
            for (cell, width) in cells.iter().zip(&self.widths) {
                line += &format!("{:width$}   ", if cell.is_empty() { "-" } else { cell });
            }
            writeln!(self.out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// `lastSeen` becomes `LAST SEEN`.
fn heading(name: &str) -> String {
    let mut heading = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() {
            heading.push(' ');
        }
        heading.push(letter.to_ascii_uppercase());
    }
    heading
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(is_so) => if *is_so { "yes" } else { "no" }.into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            let cells: Vec<_> = items.iter().map(cell).collect();
            cells.join(if cells.iter().any(|cell| cell.contains(' ')) { " | " } else { "," })
        }
        Value::Object(fields) if fields.get("message").is_some() && fields.get("kind").is_some() => {
            cell(&fields["message"])
        }
        Value::Object(ends) => {
            let ends: Vec<_> = ends.iter().map(|(group, end)| format!("{group} until {}", cell(end))).collect();
            ends.join(", ")
        }
    }
}

/// A spreadsheet runs a cell that begins with one of these signs. Where it splits at semicolons, any part may be a cell.
fn without_formula(text: &str) -> String {
    let mut parts = Vec::new();
    for part in text.split(';') {
        let start = part.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        parts.push(if is_formula { format!("'{part}") } else { part.to_owned() });
    }
    parts.join(";")
}

/// Runs something that prints rows. A reader that has stopped, as `head` does, is no error.
pub fn print_rows(
    format: RowFormat,
    columns: &Columns,
    write: impl FnOnce(&mut RowWriter<std::io::BufWriter<std::io::Stdout>>) -> std::io::Result<Vec<String>>,
) -> anyhow::Result<()> {
    let printed = RowWriter::new(std::io::BufWriter::new(std::io::stdout()), format, columns).and_then(|mut rows| {
        let notes = write(&mut rows)?;
        rows.finish(&notes)
    });
    match printed {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_of_a_csv_can_become_a_formula() {
        for (text, safe) in
            [("=1+1", "'=1+1"), ("  @x", "'  @x"), ("a;-1", "a;'-1"), ("\"+1", "'\"+1"), ("a-b=c", "a-b=c")]
        {
            assert_eq!(without_formula(text), safe);
        }
    }
}
