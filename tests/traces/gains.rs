//! The gains that `analyze` predicts for real programs, against those that were timed.

use std::{fmt::Write, fs};

use serde_json::Value;

use crate::{
    common::{Row, committed, number, parse_rows, repository},
    fixture, with_fixtures,
};

fn gain_of(row: &Value, fix: &str) -> Option<f64> {
    row["fixes"].as_array().unwrap().iter().find(|one| one["name"] == fix)?["gain"].as_f64()
}

/// The error of each row of a folder's table, as a share of the true gain.
fn errors(folder: &str, rows: &[Row], arguments: fn(&Row) -> String) -> Vec<f64> {
    let sandbox = with_fixtures();
    let mut errors = Vec::new();
    for row in rows {
        let rows =
            sandbox.run(&format!("analyze traces/{folder}/{} --format json", arguments(row))).exits(0).json();
        let gain = gain_of(&rows[0], &row["fix"]).unwrap_or_else(|| panic!("{row:?} is not among the fixes"));
        errors.push((gain / number(row, "true_gain") - 1.0).abs());
    }
    errors
}

fn median(errors: &[f64]) -> f64 {
    let mut sorted = errors.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// `BLESS=1` writes the figures into the docs.
#[test]
fn gains_are_near_those_that_were_timed() {
    let first = parse_rows(&committed("tests/traces/workloads/expected.csv"));
    let first_errors = errors("workloads", &first, |row| match row["unprofiled"].as_str() {
        "" => row["file"].clone(),
        time => format!("{} --unprofiled {time}", row["file"]),
    });
    for (row, error) in first.iter().zip(&first_errors) {
        assert!(*error <= number(row, "tolerance"), "{row:?}: {error}");
    }
    let second = parse_rows(&committed("tests/traces/programs/timed.csv"));
    let second_errors = errors("programs", &second, |row| {
        format!("{}.json.gz --unprofiled {}ms", row["program"], row["unprofiled_ms"])
    });
    assert!(second_errors.iter().all(|&error| error <= 0.2), "{second_errors:?}");

    let mut table =
        "| Traces | Gains | Median error | Within 20% | Worst |\n| --- | --: | --: | --: | --: |\n"
            .to_owned();
    for (folder, errors) in [("workloads", first_errors), ("programs", second_errors)] {
        assert!(median(&errors) <= 0.05, "{folder}: {errors:?}");
        let within = errors.iter().filter(|&&error| error <= 0.2).count();
        let worst = 100.0 * errors.iter().copied().fold(0.0, f64::max);
        let middle = 100.0 * median(&errors);
        writeln!(
            table,
            "| `tests/traces/{folder}` | {} | {middle:.1}% | {within} | {worst:.0}% |",
            errors.len()
        )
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
