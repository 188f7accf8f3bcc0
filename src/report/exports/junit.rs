//! The gate as JUnit XML: a suite for each set but the baseline, and a test for each case, or for each
//! check of a program's steps.

use maud::{Markup, PreEscaped, html};

use crate::{
    report::{
        content::{
            before_after::finding,
            comparison::wording::{detail, marked, outcome},
        },
        markup::to_xml,
    },
    results::compare::{
        Cell, Change, Comparison, Row,
        steps::{self, Check, ProgramChange},
    },
};

const DECLARATION: PreEscaped<&str> = PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");

struct Suite {
    name: String,
    tests: Vec<Test>,
    output: String,
}

struct Test {
    class: String,
    name: String,
    answer: Answer,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Passed,
    Failed,
    Skipped,
    Error,
}

pub fn junit(comparison: &Comparison<'_>) -> String {
    to_xml(html! {
        (DECLARATION)
        testsuites name="concbench" {
            "\n"
            @for suite in suites(comparison) { (suite.element()) }
        }
        "\n"
    })
}

fn suites(comparison: &Comparison<'_>) -> Vec<Suite> {
    let mut suites = Vec::new();
    // A gate that cannot judge must not show as green.
    if let Some(obstacle) = comparison.obstacle() {
        let name = "the sets can be compared".to_owned();
        let test =
            Test { class: "gate".to_owned(), name, answer: Answer::Error, message: obstacle.to_string() };
        suites.push(Suite { name: "gate".to_owned(), tests: vec![test], output: String::new() });
    }

    let mut outputs = vec![String::new(); comparison.sets.len()];
    for note in comparison.notes() {
        for set in note.sets {
            outputs[set] += &format!("{}\n", note.remark);
        }
    }
    for (set, output) in outputs.into_iter().enumerate().skip(1) {
        let name = format!("{} against {}", comparison.names[set], comparison.names[0]);
        let tests = match comparison.programs.get(set - 1).filter(|_| comparison.step_gate.is_on()) {
            Some(change) => {
                let checks = comparison.step_gate.checks(change).into_iter();
                checks.map(|check| Test::of_check(comparison, change, check)).collect()
            }
            None => comparison.rows.iter().map(|row| Test::of_case(row, &row.cells[set])).collect(),
        };
        suites.push(Suite { name, tests, output });
    }
    suites
}

impl Suite {
    fn count(&self, answer: Answer) -> usize {
        self.tests.iter().filter(|test| test.answer == answer).count()
    }

    /// Jenkins's junit-10.xsd requires every count but `skipped`.
    fn element(&self) -> Markup {
        html! {
            "  "
            testsuite name=(self.name) tests=(self.tests.len()) failures=(self.count(Answer::Failed))
                errors=(self.count(Answer::Error)) skipped=(self.count(Answer::Skipped))
            {
                @for test in &self.tests { "\n    " (test.element()) }
                "\n    " system-out { (self.output) } "\n  "
            }
            "\n"
        }
    }
}

impl Test {
    fn of_check(comparison: &Comparison<'_>, change: &ProgramChange<'_>, check: Check) -> Self {
        let answer = match check.answer {
            steps::Answer::Passed => Answer::Passed,
            steps::Answer::Inconclusive => Answer::Skipped,
            steps::Answer::Failed => Answer::Failed,
        };
        let (class, name) = (format!("phase {}", check.phase + 1), check.rule.to_string());
        Self { class, name, answer, message: finding(comparison, change, check) }
    }

    fn of_case(row: &Row<'_>, cell: &Cell<'_>) -> Self {
        let answer = if cell.is_alarm() {
            Answer::Failed
        } else if cell.is_undecided()
            || matches!(cell.change, Change::Absent | Change::New | Change::Unsupported)
        {
            Answer::Skipped
        } else {
            Answer::Passed
        };
        let detail = detail(row, cell);
        Self {
            class: row.first.record.experiment.name.clone(),
            name: marked(cell.entry.or(row.base()), row.first.case.label()),
            answer,
            message: if detail.is_empty() { outcome(cell.entry) } else { detail },
        }
    }

    fn element(&self) -> Markup {
        let message = &self.message;
        html! {
            testcase classname=(self.class) name=(self.name) {
                @match self.answer {
                    Answer::Passed => { system-out { (message) } }
                    Answer::Failed => { failure message=(message) { (message) } }
                    Answer::Skipped => { skipped message={ "not judged: " (message) } {} }
                    Answer::Error => { error message=(message) {} }
                }
            }
        }
    }
}
