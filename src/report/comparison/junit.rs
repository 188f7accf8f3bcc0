//! The gate as JUnit XML: a suite for each set but the baseline, and a test for each case.

use super::{detail, marked, outcome};
use crate::{
    compare::{Cell, Change, Comparison, Row},
    report::text::escape_markup,
};

pub fn junit(comparison: &Comparison<'_>) -> String {
    let suites: String = (1..comparison.sets.len()).map(|set| suite(comparison, set)).collect();
    // A gate that cannot judge must not show as green.
    let refusal = comparison.obstacle().map_or(String::new(), |why| {
        format!(
            "  <testsuite name=\"gate\" tests=\"1\" errors=\"1\">\n    <testcase classname=\"gate\" \
             name=\"the sets can be compared\"><error message=\"{}\"/></testcase>\n  </testsuite>\n",
            escape_markup(&why)
        )
    });
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"concbench\">\n{refusal}{suites}</testsuites>\n"
    )
}

fn is_skipped(cell: &Cell<'_>) -> bool {
    cell.is_undecided || matches!(cell.change, Change::Absent | Change::New)
}

fn suite(comparison: &Comparison<'_>, set: usize) -> String {
    let test = |row: &Row<'_>| {
        let cell = &row.cells[set];
        let detail = Some(detail(row, cell)).filter(|detail| !detail.is_empty());
        let message = escape_markup(&detail.unwrap_or_else(|| outcome(cell.entry)));
        let body = match cell {
            _ if cell.is_alarm => format!("<failure message=\"{message}\">{message}</failure>"),
            _ if is_skipped(cell) => format!("<skipped message=\"not judged: {message}\"/>"),
            _ => format!("<system-out>{message}</system-out>"),
        };
        format!(
            "    <testcase classname=\"{}\" name=\"{}\">{body}</testcase>\n",
            escape_markup(&row.first.record.experiment.name),
            escape_markup(&marked(cell.entry.or(row.base()), row.first.case.label()))
        )
    };
    let notes = comparison.notes().into_iter().filter(|note| note.sets.contains(&set));
    format!(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n{}    \
         <system-out>{}</system-out>\n  </testsuite>\n",
        escape_markup(&format!("{} against {}", comparison.names[set], comparison.names[0])),
        comparison.rows.len(),
        comparison.column(set).filter(|cell| cell.is_alarm).count(),
        comparison.column(set).filter(|cell| is_skipped(cell)).count(),
        comparison.rows.iter().map(test).collect::<String>(),
        escape_markup(&notes.map(|note| note.text + "\n").collect::<String>()),
    )
}
