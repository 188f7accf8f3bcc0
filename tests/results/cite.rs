use serde_json::json;

use crate::{Desk, assert_has, case};

fn region(request: &str) -> String {
    format!("<!-- concbench: {request} -->\n<!-- /concbench -->\n")
}

fn desk() -> Desk {
    let desk = Desk::new();
    desk.measured("my runs", "pageable_memcpy", |_| {});
    desk.measured("my runs", "pageable_upload", |_| {});
    desk
}

#[test]
fn a_region_is_filled_once_and_goes_stale_with_its_results() {
    let desk = desk();
    let empty =
        region("\"../my runs/pageable_memcpy.json\" variants=pageable,pinned columns=peak timeline=text");
    desk.write("docs/a.md", &empty);
    assert_has(&desk.run(1, "cite docs/a.md --check").err, &["stale: docs/a.md:1"]);
    assert_eq!(desk.read("docs/a.md"), empty);
    desk.run(0, "cite docs/a.md");
    let filled = desk.read("docs/a.md");
    assert_has(
        &filled,
        &[
            "| pinned | concurrent |",
            "| peak |",
            "█",
            "Measured on NVIDIA H200, driver",
            " trials: `concbench run",
        ],
    );
    assert!(!filled.contains("no_copy") && !filled.contains("stopped"));
    desk.run(0, "cite docs/a.md --check");
    desk.measured("my runs", "pageable_memcpy", |record| {
        case(record, "pinned")["warnings"] = json!(["a neighbour"])
    });
    desk.run(1, "cite docs/a.md --check");
    desk.run(0, "cite docs/a.md");
    assert_has(&desk.read("docs/a.md"), &["- warning (pinned): a neighbour"]);
}

#[test]
fn everything_outside_a_region_is_kept() {
    let desk = desk();
    let example = format!("````md\r\n```\r\n{}````\n~~~\n{}~~~\n", region("nowhere"), region("nowhere"));
    let before = format!("\u{feff}# Title  \r\n{example}<!-- concbench: \"my runs\" -->\r\n");
    let after = "<!-- /concbench -->\r\nno line end";
    desk.write("a.md", &format!("{before}old\r\n{after}"));
    desk.run(0, "cite a.md");
    let filled = desk.read("a.md");
    let body = filled.strip_prefix(&before).unwrap().strip_suffix(after).unwrap();
    assert!(
        body.contains("| pinned |") && !body.contains("old\r") && !body.replace("\r\n", "").contains('\n')
    );
    desk.run(0, "cite a.md --check");
}

#[test]
fn pictures_are_written_and_checked() {
    let desk = desk();
    let one =
        |size| region(&format!("\"my runs\" experiments=pageable_upload params=size={size} timeline=svg"));
    desk.write("a.md", &(one("4KiB") + &one("4MiB")));
    desk.run(0, "cite a.md");
    assert_has(
        &desk.read("a.md"),
        &["](timelines/a-pageable_upload.svg)", "](timelines/a-pageable_upload-2.svg)"],
    );
    assert_has(&desk.read("timelines/a-pageable_upload-2.svg"), &["pinned size=4MiB"]);
    desk.run(0, "cite a.md --check");
    desk.write("timelines/a-pageable_upload.svg", "<svg/>");
    assert_has(&desk.run(1, "cite a.md --check").err, &["stale: timelines/a-pageable_upload.svg"]);
}

#[test]
fn a_mistake_names_its_line_and_nothing_is_written() {
    let desk = desk();
    let good = region("\"my runs\"");
    desk.write("good.md", &good);
    let mistakes = [
        (region("\"my runs\" variants=pined"), "did you mean `pinned`?"),
        (region("\"my runs\" experiments=other"), "no experiment `other`"),
        (region("\"my runs\" params=size=7"), "no param `size=7`"),
        (region("\"my runs\" colums=peak"), "did you mean `columns`?"),
        (region("\"my runs\" columns=jobs_per_s"), "has a value for jobs_per_s"),
        (region("\"my runs"), "quotation mark"),
        (region("timeline=text"), "names no results"),
        (region("nowhere"), "cannot read"),
        (format!("<!-- concbench: a -->\n{good}"), "has no end"),
        ("<!-- /concbench -->\n".to_owned(), "none has begun"),
        ("<!-- concbench: a\n-->\n".to_owned(), "alone on one line"),
    ];
    for (text, message) in mistakes {
        desk.write("bad.md", &format!("intro\n{text}"));
        assert_has(&desk.run(2, "cite good.md bad.md").err, &["bad.md:2: ", message]);
    }
    assert_eq!(desk.read("good.md"), good);
    desk.write("plain.md", "no region\n");
    assert_has(&desk.run(2, "cite plain.md --check").err, &["no region to fill"]);
}

#[test]
fn hostile_names_stay_text_and_predictions_are_marked() {
    let desk = Desk::new();
    desk.hostile("a");
    desk.run(0, "run pageable_memcpy --backend model --out model");
    desk.write("a.md", &region("a model timeline=svg"));
    desk.run(0, "cite a.md");
    let filled = desk.read("a.md");
    assert_has(&filled, &["&lt;script&gt;", "a\\|b", "| pinned | predicted |", "by the model, not measured"]);
    assert!(!filled.contains("<script"));
    desk.run(0, "cite a.md --check");
}
