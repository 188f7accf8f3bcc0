//! Drafts of the recorded traces, run in the model.

use serde_json::json;

use crate::{
    common::{Row, Sandbox, number},
    fixture, with_fixtures,
};

/// A trace's row, and its draft's text and rows.
fn drafted(name: &str, options: &str) -> (Row, String, Vec<Row>) {
    let sandbox = with_fixtures();
    let traced = sandbox.rows(&format!("analyze {} --draft draft.toml {options}", fixture(name))).remove(0);
    (traced, sandbox.read("draft.toml"), sandbox.rows("run draft.toml --backend model"))
}

fn span(rows: &[Row], variant: &str) -> f64 {
    number(
        rows.iter().find(|row| row["variant"] == variant).unwrap_or_else(|| panic!("no {variant}")),
        "span_us",
    )
}

fn is_near(a: f64, b: f64) -> bool {
    (a / b - 1.0).abs() <= 0.15
}

#[test]
fn a_draft_repeats_its_trace_and_its_remedy_gains() {
    for (name, remedy) in [
        ("nsys_connections", Some("more_connections")),
        ("nsys_event_sync", Some("no_sync")),
        ("nsys_event_wait", None),
        ("nsys_free", Some("no_free")),
        ("nsys_full_grids", None),
        ("nsys_graph", None),
        ("nsys_per_thread", None),
        ("nsys_legacy", Some("non_blocking")),
        ("nsys_pageable", Some("pinned")),
        ("nsys_pinned", None),
        ("torch_device_sync", Some("no_sync")),
        ("torch_empty_cache", Some("no_free")),
        ("torch_event_wait", None),
        ("torch_full_grids", None),
        ("torch_graphs", None),
        ("torch_item", Some("no_sync")),
        ("torch_launch_bound", Some("graph")),
        ("torch_launch_queue", Some("graph")),
        ("torch_legacy_stream", Some("non_blocking")),
        ("torch_pageable_d2h", Some("pinned")),
        ("torch_threads", None),
    ] {
        let (traced, _, rows) = drafted(name, "");
        assert_eq!(rows[0]["variant"], "as_traced");
        for column in ["verdict", "cause", "kernels", "copies"] {
            assert_eq!(rows[0][column], traced[column], "{name}: {column}");
        }
        let as_traced = span(&rows, "as_traced");
        assert!(is_near(as_traced, number(&traced, "span_us")), "{name}: {as_traced}");
        assert!(remedy.is_none_or(|remedy| 1.5 * span(&rows, remedy) < as_traced), "{name}");
    }
}

#[test]
fn pinning_in_a_draft_gives_what_pinning_the_program_gave() {
    for (pageable, pinned) in [("nsys_pageable", "nsys_pinned"), ("torch_pageable_d2h", "torch_pinned_d2h")] {
        let real = number(&with_fixtures().rows(&format!("analyze {}", fixture(pinned)))[0], "span_us");
        assert!(is_near(span(&drafted(pageable, "").2, "pinned"), real), "{pageable}");
    }
}

#[test]
fn a_draft_is_short_and_private_and_states_its_assumptions() {
    let (_, text, _) = drafted("torch_launch_bound", "");
    assert!(text.lines().count() < 80 && text.contains("repeat = "), "{text}");
    assert!(!text.contains("sgemm") && text.contains("Assumes that the data allows it"), "{text}");
    assert!(drafted("torch_launch_bound", "--kernel-names").1.contains("sgemm"));
    assert!(drafted("torch_threads", "").1.contains("threads = 2, as"));
}

#[test]
fn a_draft_has_only_the_window() {
    assert_eq!(drafted("torch_item", "--to 5ms").2[0]["kernels"], "3");
}

#[test]
fn what_an_experiment_cannot_hold_is_refused_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    let minute = json!([{"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 60_000_000}]);
    sandbox.write("t.json", minute.to_string());
    sandbox.write("draft.toml", "mine");
    sandbox.run("analyze t.json").exits(0);
    sandbox.run("analyze t.json --draft draft.toml").refuses("Pick a window");
    assert_eq!(sandbox.read("draft.toml"), "mine");
}
