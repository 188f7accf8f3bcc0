//! A record for people: its tables, timelines, causes and remarks.

use super::{
    explain::{self, with_interval},
    lanes::{Picture, pictures},
    text::{Grid, escape_markdown, wrap},
    timeline,
};
use crate::{
    analysis::Metric,
    record::{CaseResult, Origin, Record, Status},
    units::{count, show_time, significant},
    words::Word,
};

/// `measured on NVIDIA H100, driver 580.1 (CUDA 13.0), 2026-01-31`.
pub fn origin(record: &Record) -> String {
    let provenance = &record.provenance;
    let device = &provenance.device;
    match record.origin {
        Origin::Predicted => format!("predicted for {device} by the model, not measured"),
        Origin::Imported => format!("imported from a profiler trace of {device}"),
        Origin::Measured => {
            let driver =
                provenance.driver.as_ref().map_or(String::new(), |driver| format!(", driver {driver}"));
            let cuda = provenance.cuda.as_ref().map_or(String::new(), |cuda| format!(" (CUDA {cuda})"));
            format!(
                "measured on {device}{driver}{cuda}, {}",
                provenance.date.split('T').next().unwrap_or_default()
            )
        }
    }
}

pub fn number(metric: Metric, value: f64) -> String {
    match metric {
        Metric::Peak | Metric::Sms => format!("{value}"),
        Metric::Instruments => format!("{value:.3}"),
        _ => significant(value),
    }
}

pub fn cell(case: &CaseResult, metric: Metric) -> String {
    case.median(metric).map_or(String::new(), |value| number(metric, value))
}

pub fn heading(metric: Metric) -> String {
    metric.word().strip_suffix("_us").map_or(metric.to_string(), |name| format!("{name} µs"))
}

/// The cases of each variant together, so that a sweep reads downwards.
pub fn in_order(record: &Record) -> Vec<(usize, &CaseResult)> {
    let mut firsts = std::collections::HashMap::new();
    let mut cases: Vec<_> = record.cases.iter().enumerate().collect();
    for (index, case) in &cases {
        firsts.entry(&case.variant).or_insert(*index);
    }
    cases.sort_by_key(|(_, case)| firsts[&case.variant]);
    cases
}

/// A case's variant and values. What all cases share is left to [`shared_params`].
fn label(record: &Record, case: &CaseResult) -> String {
    let varies = |param: &&(String, String)| record.cases.iter().any(|other| !other.params.contains(param));
    let values: String =
        case.params.iter().filter(varies).map(|(name, value)| format!(" {name}={value}")).collect();
    format!("{}{values}", case.variant)
}

fn shared_params(record: &Record) -> String {
    let params = record.cases.first().into_iter().flat_map(|case| &case.params);
    let shared = params.filter(|param| record.cases.iter().all(|case| case.params.contains(param)));
    shared.map(|(name, value)| format!(", {name}={value}")).collect()
}

/// The verdicts, and then the other metrics. `columns` are added to the second.
pub fn grids(record: &Record, columns: &[Metric]) -> [Grid; 2] {
    let first_heading = if record.origin == Origin::Imported { "device" } else { "variant" };
    let mut metrics = vec![Metric::Busy, Metric::Slowdown, Metric::Peak, Metric::HostHeld];
    metrics.retain(|metric| columns.len() < 4 && !columns.contains(metric));
    metrics.extend(columns);
    let mut verdicts = Grid {
        header: [first_heading, "origin", "verdict", "cause", "span µs", "overlap", "speedup"]
            .map(str::to_owned)
            .to_vec(),
        rows: Vec::new(),
        left: 4,
    };
    let header = [first_heading, "origin", "trials agree"]
        .map(str::to_owned)
        .into_iter()
        .chain(metrics.iter().copied().map(heading));
    let mut details = Grid { header: header.collect(), rows: Vec::new(), left: 2 };
    let origin = if record.origin == Origin::Predicted { record.origin.to_string() } else { String::new() };
    for (_, case) in in_order(record) {
        let summary = case.summary.as_ref();
        let estimate = |metric, unit| {
            summary.and_then(|s| s.estimates.get(&metric)).map_or(String::new(), |e| with_interval(e, unit))
        };
        let flag = if case.status == Status::Unexpected { " !" } else { "" };
        verdicts.rows.push(vec![
            label(record, case),
            origin.clone(),
            summary.map_or(case.status.to_string(), |summary| format!("{}{flag}", summary.verdict)),
            summary.map_or(String::new(), |summary| summary.cause.to_string()),
            cell(case, Metric::Span),
            estimate(Metric::Overlap, ""),
            estimate(Metric::Speedup, "×"),
        ]);
        if let Some(summary) = summary {
            let agreeing = Some(format!("{} of {}", summary.agreeing, summary.verdicts.len()))
                .filter(|_| record.origin == Origin::Measured);
            let lead = [label(record, case), origin.clone(), agreeing.unwrap_or_default()];
            details
                .rows
                .push(lead.into_iter().chain(metrics.iter().map(|&metric| cell(case, metric))).collect());
        }
    }
    [verdicts, details].map(Grid::without_empty_columns)
}

/// Each distinct reason, warning and note, with the cases that it is about.
pub fn remarks(record: &Record) -> Vec<String> {
    let mut remarks: Vec<(String, &String, Vec<String>)> = Vec::new();
    for (_, case) in in_order(record) {
        let lists = [
            (case.status.to_string(), &case.reasons),
            ("warning".to_owned(), &case.warnings),
            ("note".to_owned(), &case.notes),
        ];
        for (kind, text) in lists.iter().flat_map(|(kind, texts)| texts.iter().map(move |text| (kind, text)))
        {
            match remarks.iter_mut().find(|remark| remark.0 == *kind && remark.1 == text) {
                Some(remark) => remark.2.push(label(record, case)),
                None => remarks.push((kind.clone(), text, vec![label(record, case)])),
            }
        }
    }
    remarks.sort_by_key(|(kind, ..)| (kind == "note", kind == "warning"));
    let line = |(kind, text, cases): (String, &String, Vec<String>)| match cases.len() {
        n if n == record.cases.len() => format!("{kind}: {text}"),
        n if n > 4 && kind == "note" => format!("{kind} ({}): {text}", count(n, "case")),
        _ => format!("{kind} ({}): {text}", cases.join(", ")),
    };
    let (done, planned) = (record.cases.len(), record.planned_cases);
    let unfinished =
        (done < planned).then(|| format!("warning: the run was stopped after {done} of {planned} cases"));
    let damaged = record.cases.iter().filter_map(|case| {
        let why = case.trace.as_ref()?.get().err()?;
        Some(format!("warning ({}): its saved trace is corrupt: {why}", label(record, case)))
    });
    let variables =
        record.provenance.variables.iter().filter(|(name, _)| crate::variables::effect_of(name).is_some());
    let variables = variables.map(|(name, value)| format!("warning: every case inherited {name}={value}"));
    unfinished.into_iter().chain(damaged).chain(variables).chain(remarks.into_iter().map(line)).collect()
}

/// One case of each variant: the one that lost most, since that is the one to explain.
pub fn pictured(record: &Record) -> Vec<(usize, &CaseResult)> {
    let loss = |case: &CaseResult| {
        Some(case.findings.first()?.lost_ns as f64 / case.median(Metric::Span)?.max(1e-3))
    };
    let cases = in_order(record);
    let variants = cases.chunk_by(|a, b| a.1.variant == b.1.variant);
    let worst = |a: &&(usize, &CaseResult), b: &&(usize, &CaseResult)| {
        loss(b.1).unwrap_or(0.0).total_cmp(&loss(a.1).unwrap_or(0.0))
    };
    variants
        .filter_map(|cases| cases.iter().filter(|(_, case)| case.summary.is_some()).min_by(worst).copied())
        .collect()
}

pub fn subtitle(record: &Record) -> String {
    origin(record) + &shared_params(record)
}

pub fn plain(record: &Record) -> String {
    let about = &record.experiment;
    let mut out = wrap("", &format!("{}: {}", about.name, about.title)) + &wrap("", &subtitle(record));
    for grid in grids(record, &about.columns).iter().filter(|grid| !grid.rows.is_empty()) {
        out += &format!("\n{}", grid.plain());
    }
    for Picture { index, case, trace, length } in pictures(record) {
        let predicted = if record.origin == Origin::Predicted { "predicted, " } else { "" };
        out += &format!(
            "\n{}",
            wrap("", &format!("{} ({predicted}the width is {})", label(record, case), show_time(length)))
        );
        out.extend((!case.about.is_empty()).then(|| wrap("  ", &case.about)));
        out += &timeline::draw(trace, length);
        let most = if record.origin == Origin::Imported { usize::MAX } else { 3 };
        out.extend(
            explain::paragraphs(record, index)
                .iter()
                .take(most)
                .zip(1..)
                .map(|(text, rank)| wrap(&format!("  {rank}. "), text)),
        );
    }
    let remarks = remarks(record);
    out.extend((!remarks.is_empty()).then_some("\n"));
    for line in remarks.iter().flat_map(|remark| remark.lines()) {
        out += &wrap("* ", line);
    }
    out
}

/// What the words and marks mean. It comes once, after all the records.
pub fn legend(records: &[Record]) -> String {
    let has = |test: &dyn Fn(&Record) -> bool| records.iter().any(test);
    let mut metrics = vec![
        Metric::Span,
        Metric::Overlap,
        Metric::Speedup,
        Metric::Slowdown,
        Metric::Peak,
        Metric::HostHeld,
    ];
    metrics
        .extend(records.iter().filter(|_| records.len() == 1).flat_map(|record| &record.experiment.columns));
    metrics.sort();
    metrics.dedup();
    metrics.retain(|&metric| has(&|record| record.cases.iter().any(|case| case.median(metric).is_some())));
    if metrics.is_empty() {
        return String::new();
    }
    let mut out = format!("\n{}", wrap("timeline         ", &timeline::KEY.replace("  ", ", ")));
    out.extend(metrics.iter().map(|metric| wrap(&format!("{:17}", heading(*metric)), metric.about())));
    let verdicts = "serialized: overlap ≤ 0.10. contended: it overlaps and gains nothing. concurrent: overlap ≥ 0.80 and little \
                    waiting. partial: in between. inconclusive: the trials disagree";
    out += &wrap("verdict          ", verdicts);
    if has(&|record| record.origin == Origin::Measured) {
        out += &wrap("[low, high]      ", "the 95% interval of the median over the trials");
    }
    if has(&|record| record.cases.iter().any(|case| case.status == Status::Unexpected)) {
        out += &wrap("!                ", "the experiment expected something else");
    }
    out
}

pub fn markdown(record: &Record) -> String {
    let about = &record.experiment;
    let mut out = format!(
        "## {}\n\n{}: {}.\n",
        escape_markdown(&about.title),
        escape_markdown(&about.name),
        escape_markdown(&subtitle(record))
    );
    for grid in grids(record, &about.columns).iter().filter(|grid| !grid.rows.is_empty()) {
        out += &format!("\n{}", grid.markdown());
    }
    let causes = pictured(record).into_iter().flat_map(|(index, case)| {
        explain::paragraphs(record, index).into_iter().map(|text| format!("{}: {text}", label(record, case)))
    });
    let items: String =
        causes.chain(remarks(record)).map(|item| format!("- {}\n", escape_markdown(&item))).collect();
    if items.is_empty() { out } else { format!("{out}\n{items}") }
}
