//! The verbs that read saved results, driven through the real binary.

mod browser;
mod cite;
#[path = "../common/mod.rs"]
mod common;
mod compare;
mod cost;
mod gate;
mod hosts;
mod report;
mod workflow;

use common::{Sandbox, committed};
use serde_json::{Value, json};

const HOSTILE: &str = "=1+1 <script>alert(\"x\")</script> a|b 'c' ]]> &amp;";

/// The saved records that these tests read.
impl Sandbox {
    /// Saves the committed H200 record of `experiment` in `set`, after `edit`.
    fn measured(&self, set: &str, experiment: &str, edit: impl FnOnce(&mut Value)) {
        let text = committed(&format!("results/h200/{experiment}.json"));
        let mut record = serde_json::from_str(&text).unwrap();
        edit(&mut record);
        self.write(&format!("{set}/{experiment}.json"), record.to_string());
    }

    /// Saves a record whose every name is [`HOSTILE`], down to those in its first trace.
    fn hostile(&self, set: &str) {
        self.measured(set, "pageable_upload", |record| {
            for field in ["name", "title", "about", "text"] {
                record["experiment"][field] = json!(HOSTILE);
            }
            record["experiment"]["sources"] =
                json!(["javascript:alert(1)", format!("https://example.org/{HOSTILE}")]);
            for field in ["device", "driver", "command"] {
                record["provenance"][field] = json!(HOSTILE);
            }
            let mut trace = trace_of(3);
            (trace["names"][0], trace["streams"][0]["name"]) = (json!(HOSTILE), json!(HOSTILE));
            for case in
                record["cases"].as_array_mut().unwrap().iter_mut().filter(|x| x["variant"] == "pinned")
            {
                (case["variant"], case["about"], case["warnings"]) =
                    (json!(HOSTILE), json!(HOSTILE), json!([HOSTILE]));
                case["trace"] = pack(&trace);
            }
        });
    }
}

/// So that it is no copy of the baseline.
fn measured_later(record: &mut Value) {
    record["provenance"]["date"] = json!("2099-01-01T00:00:00Z");
}

fn case<'a>(record: &'a mut Value, variant: &str) -> &'a mut Value {
    record["cases"].as_array_mut().unwrap().iter_mut().find(|case| case["variant"] == variant).unwrap()
}

/// Kernels of 1 µs with gaps of 1 µs, on one stream, with times as the saved format has them.
fn trace_of(kernels: usize) -> Value {
    let op = json!({ "kind": "kernel", "name": 0, "stream": 0, "start": 2000, "end": 1000, "timing": "stamps", "bytes": 0 });
    json!({
        "names": ["k"], "shapes": [], "threads": [], "calls": [], "edges": [], "absences": [], "jobs": [], "blocks": [],
        "streams": [{ "name": "s", "process": 0, "kind": "blocking", "priority": 0 }],
        "ops": vec![op; kernels],
    })
}

fn pack(trace: &Value) -> Value {
    use base64::Engine;
    json!(base64::engine::general_purpose::STANDARD.encode(common::gzip(trace.to_string().as_bytes())))
}
