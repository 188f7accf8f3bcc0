//! Rows of text, which each format lays out in its own way.

use crate::stats::Verdict;

#[derive(Debug, Clone)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<TableCell>>,
    /// This many columns hold words, and align left. The rest hold numbers.
    pub word_columns: usize,
}

#[derive(Debug, Clone, Default)]
pub struct TableCell {
    pub text: String,
    pub highlight: Option<Highlight>,
}

/// Why a cell stands out, in a format that can show it.
#[derive(Debug, Clone, Copy)]
pub enum Highlight {
    Verdict(Verdict),
    Alarm,
}

/// A table whose rows a page draws as bars too.
pub struct Chart {
    pub caption: String,
    pub table: Table,
    /// For each row, the share of the width that its bar takes.
    pub bars: Vec<(f64, Tone)>,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Gain,
    Blocked,
    Gpu,
    Host,
}

impl From<String> for TableCell {
    fn from(text: String) -> Self {
        Self { text, highlight: None }
    }
}

impl Table {
    pub fn new(words: &[&str], numbers: &[&str]) -> Self {
        let header = words.iter().chain(numbers).map(|&heading| heading.to_owned()).collect();
        Self { header, rows: Vec::new(), word_columns: words.len() }
    }

    /// Adds a row in which nothing stands out.
    pub fn push(&mut self, texts: impl IntoIterator<Item = String>) {
        self.rows.push(texts.into_iter().map(TableCell::from).collect());
    }

    /// Drops the columns in which no row has anything.
    pub fn without_empty_columns(mut self) -> Self {
        for column in (0..self.header.len()).rev() {
            if self.rows.iter().all(|row| row[column].text.is_empty()) {
                self.remove_column(column);
            }
        }
        self
    }

    pub fn remove_column(&mut self, column: usize) {
        self.header.remove(column);
        for row in &mut self.rows {
            row.remove(column);
        }
        if column < self.word_columns {
            self.word_columns -= 1;
        }
    }
}
