//! The gains that `analyze` predicts for real programs, against those that were timed.

use std::{collections::HashMap, fmt::Write, fs};

use serde_json::Value;

use crate::{
    common::{Row, committed, number, parse_rows, repository},
    fixture,
    recording::fix,
    with_fixtures,
};

fn gain_of(row: &Value, fix: &str) -> Option<f64> {
    row["fixes"].as_array().unwrap().iter().find(|one| one["name"] == fix)?["gain"].as_f64()
}

/// Within 20%, and within 8 points in the share of time saved, so that 1.00× is no safe answer.
pub fn is_near_true_gain(gain: f64, truth: f64) -> bool {
    (gain / truth - 1.0).abs() <= 0.2 && (1.0 / gain - 1.0 / truth).abs() <= 0.08
}

struct Score {
    /// With the unprofiled time, where that was measured: the error as a share of the true gain.
    error: f64,
    is_near: bool,
    /// Without it: whether the range holds the true gain, and its upper end over its lower.
    is_in_range: bool,
    width: f64,
}

/// `arguments` gives a row's file, and its unprofiled time or nothing.
fn scores(folder: &str, rows: &[Row], arguments: fn(&Row) -> (String, String)) -> Vec<Score> {
    let sandbox = with_fixtures();
    let mut reports = HashMap::new();
    let mut scores = Vec::new();
    for row in rows {
        let (file, unprofiled) = arguments(row);
        let option = if unprofiled.is_empty() { unprofiled } else { format!("--unprofiled {unprofiled}") };
        let [corrected, as_traced] = [option.as_str(), ""].map(|option| {
            let command = format!("analyze traces/{folder}/{file} {option} --format json");
            let report =
                reports.entry(command.clone()).or_insert_with(|| sandbox.run(&command).exits(0).json());
            fix(&report[0], &row["fix"]).clone()
        });
        let gain = corrected["gain"].as_f64().unwrap_or_else(|| panic!("{row:?} is not among the fixes"));
        let truth = number(row, "true_gain");
        let range = as_traced["gain_lo"].as_f64().zip(as_traced["gain_hi"].as_f64());
        scores.push(Score {
            error: (gain / truth - 1.0).abs(),
            is_near: is_near_true_gain(gain, truth),
            is_in_range: range.is_some_and(|(least, most)| (least..=most).contains(&truth)),
            width: range.map_or(1.0, |(least, most)| most / least),
        });
    }
    scores
}

/// The median and the greatest.
fn spread(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    (sorted[sorted.len() / 2], sorted[sorted.len() - 1])
}

/// `BLESS=1` writes the figures into the docs.
#[test]
fn gains_are_near_those_that_were_timed() {
    let first = parse_rows(&committed("tests/traces/workloads/expected.csv"));
    let first_scores = scores("workloads", &first, |row| (row["file"].clone(), row["unprofiled"].clone()));
    for (row, score) in first.iter().zip(&first_scores) {
        assert!(score.error <= number(row, "tolerance"), "{row:?}: {}", score.error);
    }
    let second = parse_rows(&committed("tests/traces/programs/timed.csv"));
    let second_scores = scores("programs", &second, |row| {
        (format!("{}.json.gz", row["program"]), format!("{}ms", row["unprofiled_ms"]))
    });
    assert!(second_scores.iter().all(|score| score.error <= 0.2));
    let all = || first_scores.iter().chain(&second_scores);
    assert!(all().filter(|score| score.is_near).count() >= 25);
    assert!(10 * all().filter(|score| score.is_in_range).count() >= 9 * all().count());

    let mut table =
        "| Traces | Gains | Median error | Worst | Near | In the range | Median width | Widest |\n\
                     | --- | --: | --: | --: | --: | --: | --: | --: |\n"
            .to_owned();
    for (folder, scores) in [("workloads", &first_scores), ("programs", &second_scores)] {
        let (middle, worst) = spread(scores.iter().map(|score| 100.0 * score.error));
        let (width, widest) = spread(scores.iter().map(|score| score.width));
        assert!(middle <= 5.0, "{folder}: {middle}");
        let near = scores.iter().filter(|score| score.is_near).count();
        let in_range = scores.iter().filter(|score| score.is_in_range).count();
        let errors = format!("{} | {middle:.1}% | {worst:.0}% | {near}", scores.len());
        writeln!(table, "| `tests/traces/{folder}` | {errors} | {in_range} | {width:.2}× | {widest:.2}× |")
            .unwrap();
    }
    let page = committed("docs/accuracy.md");
    let (before, rest) = page.split_once("<!-- programs -->\n").unwrap();
    let (written, after) = rest.split_once("<!-- /programs -->").unwrap();
    if std::env::var_os("BLESS").is_some() {
        let page = format!("{before}<!-- programs -->\n{table}<!-- /programs -->{after}");
        fs::write(repository("docs/accuracy.md"), page).unwrap();
    } else {
        assert_eq!(written, table, "run this test with BLESS=1");
    }
}

#[test]
fn the_unchanged_replay_gives_every_traced_span() {
    let sandbox = with_fixtures();
    let mut checked = 0;
    for folder in ["traces", "traces/workloads", "traces/programs"] {
        for entry in fs::read_dir(sandbox.path(folder)).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            if !name.ends_with(".gz") {
                continue;
            }
            for row in sandbox
                .run(&format!("analyze {folder}/{name} --format json"))
                .exits(0)
                .json()
                .as_array()
                .unwrap()
            {
                let error = row["replay"]["error"].as_f64().unwrap();
                assert!(error.abs() <= 0.005, "{name}: {error}");
                checked += 1;
            }
        }
    }
    assert!(checked >= 45, "{checked}");
}

#[test]
fn each_planted_mistake_has_its_fix_and_sound_programs_have_none() {
    let sandbox = with_fixtures();
    let best = [
        ("nsys_pageable", "pinned"),
        ("torch_pageable_d2h", "pinned"),
        ("nsys_legacy", "non_blocking"),
        ("nsys_free", "no_free"),
        ("torch_empty_cache", "no_free"),
        ("torch_item", "no_sync"),
        ("nsys_event_sync", "no_sync"),
        ("torch_launch_bound", "graph"),
        ("torch_lazy_loading", "preloaded"),
        ("nsys_pinned", "none"),
        ("nsys_full_grids", "none"),
        ("torch_event_wait", "none"),
        ("torch_copy_engine", "none"),
    ];
    for (name, fix) in best {
        assert_eq!(sandbox.rows(&format!("analyze {}", fixture(name)))[0]["fix"], fix, "{name}");
    }
    // Taking the fence away would gain more, and would make the products race with their inputs.
    assert_eq!(sandbox.rows("analyze traces/workloads/cublas_on_default.json.gz")[0]["fix"], "own_stream");
}

#[test]
fn a_profilers_cost_is_taken_out_only_if_it_is_given() {
    let sandbox = with_fixtures();
    let analyze = "analyze traces/workloads/small_models.json.gz --format json";
    let inflated = &sandbox.run(analyze).exits(0).json()[0];
    let corrected = &sandbox.run(&format!("{analyze} --unprofiled 12.1ms")).exits(0).json()[0];
    assert_eq!(
        [&inflated["replay"]["host_times"], &corrected["replay"]["host_times"]],
        ["inflated", "corrected"]
    );
    let after = |row: &Value| {
        row["fixes"][0]["span_us"].as_f64().unwrap() * row["fixes"][0]["gain"].as_f64().unwrap()
    };
    assert!((after(corrected) / 12_100.0 - 1.0).abs() < 0.01, "{corrected}");
    assert!(gain_of(inflated, "graph") > gain_of(corrected, "graph"));
    for impossible in ["1us", "12.1s"] {
        sandbox
            .run(&format!("{analyze} --unprofiled {impossible}"))
            .refuses("cannot be the time of this window");
    }
    let too_quick = &sandbox.run(&format!("{analyze} --unprofiled 1.5ms")).exits(0).json()[0];
    assert_eq!(too_quick["replay"]["host_times"], "unreached");
}
