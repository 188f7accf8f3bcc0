use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::{
    case,
    common::{Sandbox, assert_has},
};

fn region(request: &str) -> String {
    format!("<!-- concbench: {request} -->\n<!-- /concbench -->\n")
}

fn two_records() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.measured("my runs", "pageable_memcpy", |_| {});
    sandbox.measured("my runs", "pageable_upload", |_| {});
    sandbox
}

#[test]
fn a_region_is_filled_once_and_goes_stale_with_its_results() {
    let sandbox = two_records();
    let empty =
        region("\"../my runs/pageable_memcpy.json\" variants=pageable,pinned columns=peak timeline=text");
    sandbox.write("docs/a.md", &empty);
    assert_has(&sandbox.run("cite docs/a.md --check").exits(1).err, &["stale: docs/a.md:1"]);
    assert_eq!(sandbox.read("docs/a.md"), empty);
    sandbox.run("cite docs/a.md").exits(0);
    let filled = sandbox.read("docs/a.md");
    assert_has(
        &filled,
        &[
            "| pinned | concurrent |",
            "| peak |",
            "█",
            "Measured on NVIDIA H200, driver",
            "`concbench run pageable_memcpy`",
        ],
    );
    assert!(!filled.contains("no_copy") && !filled.contains("stopped"));
    sandbox.run("cite docs/a.md --check").exits(0);
    sandbox.measured("my runs", "pageable_memcpy", |record| {
        case(record, "pinned")["warnings"] = json!(["a neighbour"])
    });
    sandbox.run("cite docs/a.md --check").exits(1);
    sandbox.run("cite docs/a.md").exits(0);
    assert_has(&sandbox.read("docs/a.md"), &["- warning (pinned): a neighbour"]);
}

#[test]
fn everything_outside_a_region_is_kept() {
    let sandbox = two_records();
    let example = format!("````md\r\n```\r\n{}````\n~~~\n{}~~~\n", region("nowhere"), region("nowhere"));
    let before = format!("\u{feff}# Title  \r\n{example}<!-- concbench: \"my runs\" -->\r\n");
    let after = "<!-- /concbench -->\r\nno line end";
    sandbox.write("a.md", format!("{before}old\r\n{after}"));
    sandbox.run("cite a.md").exits(0);
    let filled = sandbox.read("a.md");
    let body = filled.strip_prefix(&before).unwrap().strip_suffix(after).unwrap();
    assert!(
        body.contains("| pinned |") && !body.contains("old\r") && !body.replace("\r\n", "").contains('\n')
    );
    sandbox.run("cite a.md --check").exits(0);
}

#[test]
fn pictures_are_written_and_checked() {
    let sandbox = two_records();
    let one =
        |size| region(&format!("\"my runs\" experiments=pageable_upload params=size={size} timeline=svg"));
    sandbox.write("a.md", one("4KiB") + &one("4MiB"));
    sandbox.run("cite a.md").exits(0);
    assert_has(
        &sandbox.read("a.md"),
        &["](timelines/a-pageable_upload.svg)", "](timelines/a-pageable_upload-2.svg)"],
    );
    assert_has(&sandbox.read("timelines/a-pageable_upload-2.svg"), &["pinned size=4MiB"]);
    sandbox.run("cite a.md --check").exits(0);
    sandbox.write("timelines/a-pageable_upload.svg", "<svg/>");
    assert_has(&sandbox.run("cite a.md --check").exits(1).err, &["stale: timelines/a-pageable_upload.svg"]);
}

#[test]
fn a_mistake_names_its_line_and_nothing_is_written() {
    let sandbox = two_records();
    let good = region("\"my runs\"");
    sandbox.write("good.md", &good);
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
        sandbox.write("bad.md", format!("intro\n{text}"));
        assert_has(&sandbox.run("cite good.md bad.md").exits(2).err, &["bad.md:2: ", message]);
    }
    assert_eq!(sandbox.read("good.md"), good);
    sandbox.write("plain.md", "no region\n");
    assert_has(&sandbox.run("cite plain.md --check").exits(2).err, &["no region to fill"]);
}

#[test]
fn hostile_names_stay_text_and_predictions_are_marked() {
    let sandbox = Sandbox::new();
    sandbox.hostile("a");
    sandbox.run("run pageable_memcpy --backend model --out model").exits(0);
    sandbox.write("a.md", region("a model timeline=svg"));
    sandbox.run("cite a.md").exits(0);
    let filled = sandbox.read("a.md");
    assert_has(&filled, &["&lt;script&gt;", "a\\|b", "| pinned | predicted |", "by the model, not measured"]);
    assert!(!filled.contains("<script"));
    sandbox.run("cite a.md --check").exits(0);
}

#[test]
fn no_marker_outside_a_fence_is_passed_over() {
    let sandbox = Sandbox::new();
    sandbox.measured("set", "pageable_memcpy", |_| {});
    let region = "<!-- concbench: set -->\nstale\n<!-- /concbench -->\n";
    for (text, code) in [
        (format!("- ```sh\n  ls\n  ```\n{region}"), 1),
        (format!("> ```\n> <!-- concbench: nowhere -->\n\n{region}"), 1),
        (format!("```\n- ```\n<!-- concbench: nowhere -->\n```\n{region}"), 1),
        (region.replace("concbench", "Concbench"), 1),
        (format!("> <!-- concbench: set -->\n> <!-- /concbench -->\n{region}"), 2),
    ] {
        sandbox.write("doc.md", text);
        sandbox.run("cite doc.md --check").exits(code);
    }
}

#[test]
fn documents_whose_names_make_one_link_get_a_picture_each() {
    let sandbox = two_records();
    let documents = ["説明.md", "概要.md", "a-b.md", "a+b.md", "a-b.markdown"];
    for (document, size) in documents.iter().zip(["4KiB", "4MiB"].iter().cycle()) {
        let request = format!("\"my runs\" experiments=pageable_upload params=size={size} timeline=svg");
        sandbox.write(document, region(&request));
        sandbox.run(&format!("cite {document}")).exits(0);
    }
    assert_eq!(sandbox.path("timelines").read_dir().unwrap().count(), documents.len());
    sandbox.run(&format!("cite {} ./a-b.md --check", documents.join(" "))).exits(0);
}

#[test]
fn a_document_keeps_its_mode() {
    let sandbox = two_records();
    for mode in [0o664, 0o666, 0o600] {
        sandbox.write("a.md", region("\"my runs\""));
        std::fs::set_permissions(sandbox.path("a.md"), PermissionsExt::from_mode(mode)).unwrap();
        sandbox.run("cite a.md").exits(0).says("updated");
        assert_eq!(sandbox.path("a.md").metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn a_picture_replaces_no_record() {
    let sandbox = two_records();
    let empty = region("\"my runs\" timeline=svg");
    sandbox.write("a.md", &empty);
    sandbox.write("timelines/a-pageable_upload.svg", sandbox.read("my runs/pageable_upload.json"));
    sandbox.run("cite a.md").refuses("is not a picture");
    assert!(sandbox.read("a.md") == empty && !sandbox.path("timelines/a-pageable_memcpy.svg").exists());
}
