//! Records from a later version, whose format is this one's but whose words are not all known here.
//!
//! Each such word gives way to the one that claims least, or what it names is left out. The case gets
//! a warning that quotes it, so that no stand-in passes for what was saved.

use serde::Deserialize;
use serde_json::Value;

use super::{Origin, Record, Status};
use crate::{
    base::keyword::{self, Keyword},
    graph::{
        Fix, Forecast,
        causes::{Circumstance, Evidence, Stage},
    },
    hardware::device::Resource,
    stats::{Metric, Verdict},
    trace::Cause,
};

/// Gives `None` if something other than its words keeps the record from being read.
pub fn read(text: &str) -> Option<Record> {
    let mut saved: Value = serde_json::from_str(text).ok()?;
    let mut of_record = Changes::default();
    // An imported record is neither gated against a measurement nor replaced by a prediction.
    of_record.replace(&mut saved, "origin", Origin::Imported);
    let columns = saved.pointer_mut("/experiment/columns")?.as_array_mut()?;
    columns.retain(|column| keyword::unknown::<Metric>(column).is_none());

    let mut of_cases = Vec::new();
    for case in saved.get_mut("cases")?.as_array_mut()? {
        let mut changes = of_record.clone();
        changes.mend_case(case);
        of_cases.push(changes);
    }
    let mut record: Record = serde_json::from_value(saved).ok()?;
    for (case, Changes(changes)) in record.cases.iter_mut().zip(of_cases) {
        if !changes.is_empty() {
            case.warnings.push(format!("it was saved by a newer concbench: {}", changes.join(", ")));
        }
    }
    Some(record)
}

/// What was done to a case, in words.
#[derive(Default, Clone)]
struct Changes(Vec<String>);

impl Changes {
    fn mend_case(&mut self, case: &mut Value) {
        let status = if case["summary"].is_null() { Status::Skipped } else { Status::Unexpected };
        self.replace(case, "status", status);
        if let Some(summary) = case.get_mut("summary") {
            self.mend_summary(summary);
        }
        if let Some(Value::Array(findings)) = case.get_mut("findings") {
            findings.retain_mut(|finding| self.mend_finding(finding));
        }
        if let Some(latency @ Value::Object(_)) = case.get_mut("latency")
            && !self.mend_finding(latency)
        {
            *latency = Value::Null;
        }
        if let Some(forecast @ Value::Object(_)) = case.get_mut("forecast") {
            self.mend_forecast(forecast);
        }
    }

    fn mend_forecast(&mut self, forecast: &mut Value) {
        if let Some(Value::Array(gains)) = forecast.get_mut("gains") {
            gains.retain(|gain| {
                !gain["fixes"].as_array().into_iter().flatten().any(|fix| self.leaves_out::<Fix>("fix", fix))
            });
        }
        if let Some(Value::Array(sites)) = forecast.get_mut("sites") {
            sites.retain(|site| !self.leaves_out::<Fix>("fix", &site["fix"]));
        }
        if Forecast::deserialize(&*forecast).is_err() {
            self.note("its predicted gains are left out".to_owned());
            *forecast = Value::Null;
        }
    }

    /// Says whether it can be kept.
    fn mend_finding(&mut self, finding: &mut Value) -> bool {
        if self.leaves_out::<Stage>("finding at the stage", &finding["stage"]) {
            return false;
        }
        self.replace(finding, "cause", Cause::Unknown);
        self.replace(finding, "evidence", Evidence::Inferred);
        if keyword::unknown::<Circumstance>(&finding["circumstance"]).is_some() {
            finding["circumstance"] = Value::Null;
        }
        if self.leaves_out::<Resource>("resource", &finding["resource"]) {
            finding["resource"] = Value::Null;
        }
        true
    }

    fn mend_summary(&mut self, summary: &mut Value) {
        self.replace(summary, "verdict", Verdict::Inconclusive);
        self.replace(summary, "cause", Cause::Unknown);
        if let Some(Value::Array(verdicts)) = summary.get_mut("verdicts") {
            for verdict in verdicts {
                self.replace_value("verdict", verdict, Verdict::Inconclusive);
            }
        }
        for field in ["estimates", "samples", "run_medians"] {
            if let Some(Value::Object(by_metric)) = summary.get_mut(field) {
                by_metric.retain(|metric, _| !self.leaves_out::<Metric>("metric", &metric.as_str().into()));
            }
        }
    }

    fn replace<W: Keyword>(&mut self, object: &mut Value, field: &str, stand_in: W) {
        if let Some(value) = object.get_mut(field) {
            self.replace_value(field, value, stand_in);
        }
    }

    fn replace_value<W: Keyword>(&mut self, noun: &str, value: &mut Value, stand_in: W) {
        if let Some(word) = keyword::unknown::<W>(value) {
            self.note(format!("the {noun} `{word}` is shown as `{}`", stand_in.word()));
            *value = stand_in.word().into();
        }
    }

    /// Says whether `value` is an unknown word, and if so notes that what it names is left out.
    fn leaves_out<W: Keyword>(&mut self, noun: &str, value: &Value) -> bool {
        let Some(word) = keyword::unknown::<W>(value) else { return false };
        self.note(format!("the {noun} `{word}` is left out"));
        true
    }

    fn note(&mut self, change: String) {
        if !self.0.contains(&change) {
            self.0.push(change);
        }
    }
}
