//! A case's findings and fixes as short blocks: what, where, the fix and the gain.

use std::fmt;

use super::{
    changes::{Api, change, fixes_for, in_users_words, problem},
    cure::cure,
    explain,
    figures::{times, with_interval},
    forecast::{gain_text, tried_for},
};
use crate::{
    base::units::{Ns, count, micros, show_time},
    graph::{
        Fix, Forecast, Site,
        causes::{Circumstance, Finding},
    },
    report::text::shorten,
    results::{CaseResult, Origin, Record},
    stats::Metric,
    trace::Cause,
};

/// After the place with the most to change, others are named down to this many times less.
const LESSER_SITES: Ns = 5;
const MINOR_SHARE: f64 = 0.05;
const LONGEST_PLACE: usize = 100;

pub struct Advice<'a> {
    /// The fix, or the cause where no fix is worth making.
    pub title: String,
    pub fix: Option<Fix>,
    /// The waits that it is about. A slow copy in a lone stream waits for nothing, and has none.
    pub findings: Vec<&'a Finding>,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub label: Label,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    What,
    Where,
    Fix,
    Gain,
    /// Another variant, whose change may be another than the fix.
    Variant,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::What => "what",
            Self::Where => "where",
            Self::Fix => "fix",
            Self::Gain => "gain",
            Self::Variant => "also",
        })
    }
}

impl Advice<'_> {
    /// Whether it has no fix worth making, and its waits are a small part of the span. A host that issues
    /// late costs nothing but span, so that is minor too where it is not the chief finding.
    pub fn is_minor(&self, case: &CaseResult) -> bool {
        let lost: Ns = self.findings.iter().map(|finding| finding.lost_ns).sum();
        let is_small = case.median(Metric::Span).is_some_and(|span| micros(lost) < MINOR_SHARE * span);
        let is_only_late = case.forecast.is_some()
            && case.findings.iter().skip(1).any(|finding| {
                finding.cause == Cause::LaunchBound
                    && !fixes_for(finding).is_empty()
                    && self.findings == [finding]
            });
        self.fix.is_none()
            && (is_small || is_only_late)
            && self.findings.first().copied() != case.latency.as_ref()
    }

    fn add(&mut self, label: Label, text: String) {
        self.lines.push(Line { label, text });
    }
}

/// For the case at `index`. A program's fixes come first, by gain, and an experiment's findings do.
pub fn advice(record: &Record, index: usize) -> Vec<Advice<'_>> {
    let case = &record.cases[index];
    let worth_making: Vec<Fix> =
        case.forecast.iter().flat_map(Forecast::worth_making).map(|(fix, _)| fix).collect();

    let mut blocks: Vec<Advice<'_>> = Vec::new();
    for finding in &case.findings {
        let fix = worth_making.iter().copied().find(|fix| fixes_for(finding).contains(fix));
        match blocks.iter_mut().find(|block| fix.is_some() && block.fix == fix) {
            Some(block) => block.findings.push(finding),
            None => blocks.push(begin(fix, vec![finding])),
        }
    }
    for &fix in &worth_making {
        if blocks.iter().all(|block| block.fix != Some(fix)) {
            blocks.push(begin(Some(fix), Vec::new()));
        }
    }
    if record.origin == Origin::Imported {
        blocks.sort_by_key(|block| {
            worth_making.iter().position(|&fix| Some(fix) == block.fix).unwrap_or(worth_making.len())
        });
    }

    for block in &mut blocks {
        fill(block, record, index);
    }
    blocks.extend(case.latency.as_ref().map(latency));
    blocks
}

fn begin(fix: Option<Fix>, findings: Vec<&Finding>) -> Advice<'_> {
    let title = match fix {
        Some(fix) => fix.to_string(),
        None => format!("a wait: {}", findings[0].cause),
    };
    Advice { title, fix, findings, lines: Vec::new() }
}

fn fill(block: &mut Advice<'_>, record: &Record, index: usize) {
    let case = &record.cases[index];
    for finding in block.findings.clone() {
        block.add(Label::What, explain::sentence(finding));
    }
    match (block.fix, &case.forecast) {
        (Some(fix), Some(forecast)) => fill_with_fix(block, fix, forecast, record, case),
        _ => fill_with_remedy(block, record, case),
    }

    if let Some(finding) = block.findings.first()
        && let Some(cure) = cure(record, index, finding)
    {
        let is = if record.origin == Origin::Predicted { "is predicted to be" } else { "is" };
        let gain = with_interval(&cure.gain, "×");
        block.add(Label::Variant, format!("The variant {} {is} {gain} as fast.", cure.variant));
    }
}

fn fill_with_fix(block: &mut Advice<'_>, fix: Fix, forecast: &Forecast, record: &Record, case: &CaseResult) {
    let sites = main_sites(forecast, fix);
    if block.findings.is_empty() {
        block.add(Label::What, problem(fix).to_owned());
    }
    // An experiment's finding has its lines in it already.
    if !sites.is_empty() && (record.origin == Origin::Imported || block.findings.is_empty()) {
        block.add(Label::Where, format!("{}.", sites.join("; ")));
    }
    let api = case.trace().map_or(Api::Cuda, Api::of);
    let change = change(fix, api, sites.first().map_or("", String::as_str));
    let see = block.findings.first().map(|finding| pointer(finding, record)).unwrap_or_default();
    let hides_host_work =
        block.findings.iter().any(|finding| finding.circumstance == Some(Circumstance::HostWorkAfterSync));
    let aim =
        if hides_host_work { "Drop that sync, so that the host works while the GPU does. " } else { "" };
    block.add(Label::Fix, format!("{aim}{change}{see}"));

    let Some(alone) = forecast.gain_of(fix) else { return };
    let mut text = format!("{} predicted for {fix}", gain_text(alone));
    if alone.is_worth_making() {
        text += &format!(": {} → {}", show_time(forecast.baseline_ns), show_time(alone.span_ns));
    } else if let Some(together) = forecast.best_combination() {
        text += &format!(" alone, and {} for {}", times(together.gain), together.name());
    }
    let doubt = if forecast.is_trustworthy() { "" } else { ", which is not to be trusted" };
    block.add(Label::Gain, format!("{text}{doubt}."));
}

/// For a finding that no fix is predicted to gain from.
fn fill_with_remedy(block: &mut Advice<'_>, record: &Record, case: &CaseResult) {
    let finding = block.findings[0];
    block.add(Label::Fix, format!("{}{}", explain::remedy(finding).0, pointer(finding, record)));

    let Some(forecast) = case.forecast.as_ref().filter(|forecast| forecast.is_trustworthy()) else { return };
    let mut tried = Vec::new();
    for gain in tried_for(finding, forecast) {
        tried.push(format!("{} for {}", gain_text(gain), gain.name()));
    }
    if !tried.is_empty() {
        block.add(Label::Gain, format!("Little: the replay predicts {}.", tried.join(" and ")));
    } else if !fixes_for(finding).is_empty() {
        block.add(Label::Gain, "Not known: none of the fixes that the replay tries applies here.".to_owned());
    }
}

/// Sends a program's owner to the catalogue experiment that shows the cause.
fn pointer(finding: &Finding, record: &Record) -> String {
    match explain::remedy(finding) {
        (_, Some(name)) if record.origin == Origin::Imported => format!(" See `concbench run {name}`."),
        _ => String::new(),
    }
}

fn latency(finding: &Finding) -> Advice<'_> {
    let mut block = Advice { title: "latency".to_owned(), ..begin(None, vec![finding]) };
    block.add(Label::What, explain::sentence(finding));
    block.add(Label::Fix, explain::remedy(finding).0.to_owned());
    block.add(
        Label::Gain,
        "In latency: that result would come sooner, but the span may not shorten.".to_owned(),
    );
    block
}

fn main_sites(forecast: &Forecast, fix: Fix) -> Vec<String> {
    let sites: Vec<&Site> = forecast.sites.iter().filter(|site| site.fix == fix).collect();
    let most = sites.first().map_or(0, |site| site.time_ns);
    sites.into_iter().filter(|site| site.time_ns >= most / LESSER_SITES).map(describe_site).collect()
}

/// `cudaStreamSynchronize in aten::item (20 calls, 8.10 ms)`.
fn describe_site(site: &Site) -> String {
    let place = site.place.as_deref().map(|place| shorten(in_users_words(place), LONGEST_PLACE));
    let name = match (&site.function, place) {
        (Some(function), Some(place)) => format!("{function} in {place}"),
        (Some(function), None) => function.clone(),
        (None, Some(place)) => place,
        (None, None) => "the host's own code, in no named range".to_owned(),
    };
    let how_often = if site.count == 1 { "once".to_owned() } else { count(site.count, "time") };
    format!("{name} ({how_often}, {})", show_time(site.time_ns))
}
