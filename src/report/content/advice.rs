//! A case's fixes, hints and waits as short blocks: what, where, the change and the gain.

use std::fmt;

use super::{
    account::{self, Scale, location},
    causes,
    cure::cure,
    figures::{times, with_interval},
    forecast::{self, before_and_after, gain_text, main_gains, tried_for},
    library::{how_to_fix, how_to_fix_all, how_to_try, main_sites},
};
use crate::{
    base::units::{count, micros, show_time},
    graph::{
        Fix, Forecast, Gain, Hint, Site,
        causes::{Circumstance, Finding},
    },
    report::text::shorten,
    results::{CaseResult, Origin, Record},
    stats::Metric,
    trace::Cause,
};

const MINOR_SHARE: f64 = 0.05;
const LONGEST_PLACE: usize = 100;
const MOST_BLOCKERS: usize = 4;

#[derive(Default)]
pub struct Advice<'a> {
    /// The fix, the hint, or the cause where no fix is worth making.
    pub title: String,
    /// One fix, or those that gain only in the best combination.
    pub fixes: Vec<Fix>,
    /// The waits that it is about. A slow copy in a lone stream waits for nothing, and has none.
    pub findings: Vec<&'a Finding>,
    pub lines: Vec<Line>,
    /// A short report leaves it out.
    pub is_minor: bool,
}

pub struct Line {
    pub label: Label,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    /// What blocks the fix.
    First,
    What,
    Where,
    Fix,
    Gain,
    /// What the fix assumes.
    If,
    /// A hint has these in place of a fix and a gain.
    Try,
    Bound,
    /// Another variant, whose change may be another than the fix.
    Variant,
    Note,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::First => "first",
            Self::What => "what",
            Self::Where => "where",
            Self::Fix => "fix",
            Self::Gain => "gain",
            Self::If => "if",
            Self::Try => "try",
            Self::Bound => "bound",
            Self::Variant => "also",
            Self::Note => "note",
        })
    }
}

impl Advice<'_> {
    pub fn add(&mut self, label: Label, text: String) {
        self.lines.push(Line { label, text });
    }
}

/// For the case at `index`. A program's fixes come first, by gain, and an experiment's findings do.
pub fn advice(record: &Record, index: usize) -> Vec<Advice<'_>> {
    let case = &record.cases[index];
    let adviser = Adviser { case, is_program: record.origin == Origin::Imported };
    let mut planned = adviser.plan();
    if !adviser.is_program {
        let rank = |finding| case.findings.iter().position(|other| other == finding);
        planned
            .sort_by_key(|(_, block)| block.findings.first().copied().and_then(rank).unwrap_or(usize::MAX));
    }

    let mut blocks = Vec::new();
    for (gain, mut block) in planned {
        match gain.zip(case.forecast.as_ref()) {
            Some((gain, forecast)) => adviser.fill_with_fix(&mut block, gain, forecast),
            None => adviser.fill_with_remedy(&mut block),
        }
        if let Some(cure) = block.findings.first().and_then(|finding| cure(record, index, finding)) {
            let is = if record.origin == Origin::Predicted { "is predicted to be" } else { "is" };
            let gain = with_interval(&cure.gain, "×");
            block.add(Label::Variant, format!("The variant {} {is} {gain} as fast.", cure.variant));
        }
        blocks.push(block);
    }
    blocks.extend(case.latency.as_ref().map(|finding| latency(finding, case)));
    blocks
}

/// What to do about a finding. For a program it is in its library's words, where a fix applies.
pub fn remedy(finding: &Finding, record: &Record, case: &CaseResult) -> String {
    let words = causes::words(finding, case);
    if record.origin == Origin::Imported
        && let Some(forecast) = &case.forecast
        && let Some(gain) = tried_for(words.fixes, forecast).first()
    {
        return how_to_fix(gain.fixes[0], forecast, case.trace());
    }
    words.remedy.to_owned()
}

struct Adviser<'a> {
    case: &'a CaseResult,
    is_program: bool,
}

impl<'a> Adviser<'a> {
    /// An empty block for each gain that is worth making, with the findings that it ends, and then one for
    /// each other finding.
    fn plan(&self) -> Vec<(Option<&'a Gain>, Advice<'a>)> {
        let mut blocks: Vec<(Option<&Gain>, Advice<'_>)> = Vec::new();
        for gain in self.case.forecast.iter().flat_map(main_gains) {
            let mut fixes = gain.fixes.clone();
            fixes.retain(|fix| !blocks.iter().any(|(_, block)| block.fixes.contains(fix)));
            let title =
                if gain.fixes.len() == 1 { gain.name() } else { format!("together: {}", gain.name()) };
            if !fixes.is_empty() {
                blocks.push((Some(gain), Advice { title, fixes, ..Advice::default() }));
            }
        }
        for finding in &self.case.findings {
            let ending = causes::words(finding, self.case).fixes;
            match blocks.iter_mut().find(|(_, block)| block.fixes.iter().any(|fix| ending.contains(fix))) {
                Some((_, block)) => block.findings.push(finding),
                None => {
                    let title = format!("a wait: {}", finding.cause);
                    blocks.push((None, Advice { title, findings: vec![finding], ..Advice::default() }));
                }
            }
        }
        blocks
    }

    fn fill_with_fix(&self, block: &mut Advice<'_>, gain: &Gain, forecast: &Forecast) {
        if !gain.blocked_by.is_empty() {
            block.add(Label::First, blockers(gain));
        }
        for finding in block.findings.clone() {
            block.add(Label::What, causes::sentence(finding, self.case));
        }
        match gain.fixes[..] {
            [fix] => self.add_change(block, fix, forecast),
            _ => self.add_members(block, forecast),
        }

        let doubt = if forecast.is_trustworthy() { "" } else { ", which is not to be trusted" };
        let change = before_and_after(gain, forecast);
        block
            .add(Label::Gain, format!("{} predicted for {}: {change}{doubt}.", gain_text(gain), gain.name()));
        if self.is_program {
            // More work queues change nothing that a program could rely on.
            let assuming = block.fixes.iter().filter(|&&fix| fix != Fix::MoreConnections);
            let assumed: Vec<&str> = assuming.map(|fix| fix.assumes()).collect();
            if !assumed.is_empty() {
                let read = forecast::needed_read(&block.fixes, forecast).map(|read| format!(" {read}"));
                block.add(Label::If, format!("{}.{}", assumed.join("; "), read.unwrap_or_default()));
            }
        }
    }

    fn add_change(&self, block: &mut Advice<'_>, fix: Fix, forecast: &Forecast) {
        if block.findings.is_empty() {
            block.add(Label::What, fix.problem().to_owned());
        }
        let sites: Vec<String> = main_sites(forecast, fix).into_iter().map(describe_site).collect();
        // An experiment's finding has its lines in it already.
        if !sites.is_empty() && (self.is_program || block.findings.is_empty()) {
            block.add(Label::Where, format!("{}.", sites.join("; ")));
        }
        let hides_host_work = fix == Fix::NoSync
            && block.findings.iter().any(|found| found.circumstance == Some(Circumstance::HostWorkAfterSync));
        let aim = match (hides_host_work, self.is_program) {
            (false, _) => "",
            (true, false) => "Drop that sync, so that the host works while the GPU does. ",
            // The call may be a library's, and not the user's to drop.
            (true, true) => "Without that sync, the host works while the GPU does. ",
        };
        let how = how_to_fix_all(fix, forecast, self.case.trace());
        block.add(Label::Fix, format!("{aim}{how}{}", self.pointer(fix.experiment())));
    }

    /// These gain little alone, so they share the block of the combination that needs them.
    fn add_members(&self, block: &mut Advice<'_>, forecast: &Forecast) {
        for fix in block.fixes.clone() {
            let place = forecast::fix_location(fix, forecast, LONGEST_PLACE);
            let place = place.map(|place| format!(", at {place}")).unwrap_or_default();
            let how = how_to_fix(fix, forecast, self.case.trace());
            block.add(Label::Fix, format!("{fix}{place}: {how}{}", self.pointer(fix.experiment())));
        }
    }

    /// For a finding that no fix is predicted to gain from.
    fn fill_with_remedy(&self, block: &mut Advice<'_>) {
        let finding = block.findings[0];
        let words = causes::words(finding, self.case);
        let forecast = self.case.forecast.as_ref().filter(|forecast| forecast.is_trustworthy());
        let tried = forecast.map(|forecast| tried_for(words.fixes, forecast)).unwrap_or_default();
        // A program's owner is not told to make a change that was replayed and gains nothing.
        let is_needless = self.is_program && !tried.is_empty();
        // Beside a fix and the critical path, a wait with no known cause adds nothing to act on.
        let adds_nothing = finding.cause == Cause::Unknown
            && forecast.is_some_and(|forecast| !forecast.path.is_empty() && forecast.best_fix().is_some());
        block.is_minor =
            is_needless || adds_nothing || self.is_small(finding) || self.is_only_late(finding, words.fixes);

        block.add(Label::What, causes::sentence(finding, self.case));
        if !is_needless {
            block.add(Label::Fix, format!("{}{}", words.remedy, self.pointer(words.experiment)));
        }
        if !tried.is_empty() {
            let gains: Vec<String> =
                tried.iter().map(|gain| format!("{} for {}", gain_text(gain), gain.name())).collect();
            block.add(Label::Gain, format!("Little: the replay predicts {}.", gains.join(" and ")));
        } else if forecast.is_some() && !words.fixes.is_empty() {
            block.add(
                Label::Gain,
                "Not known: none of the fixes that the replay tries applies here.".to_owned(),
            );
        }
    }

    fn is_small(&self, finding: &Finding) -> bool {
        self.case.median(Metric::Span).is_some_and(|span| micros(finding.lost_ns) < MINOR_SHARE * span)
    }

    /// A host that issues late costs nothing but span, which a chief finding or the critical path accounts for.
    fn is_only_late(&self, finding: &Finding, fixes: &[Fix]) -> bool {
        let Some(forecast) = &self.case.forecast else { return false };
        let is_told = self.case.findings.first() != Some(finding) || !forecast.path.is_empty();
        finding.cause == Cause::LaunchBound && !fixes.is_empty() && is_told
    }

    /// Sends a program's owner to the catalogue.
    fn pointer(&self, experiment: Option<&str>) -> String {
        let experiment = experiment.filter(|_| self.is_program);
        experiment.map(|name| format!(" See `concbench run {name}`.")).unwrap_or_default()
    }
}

fn blockers(gain: &Gain) -> String {
    let mut named: Vec<String> = gain.blocked_by.iter().take(MOST_BLOCKERS).map(forecast::blocker).collect();
    if gain.blocked_by.len() > named.len() {
        named.push(format!("and {} more", gain.blocked_by.len() - named.len()));
    }
    format!("Change what blocks it: {}.", named.join("; "))
}

fn latency<'a>(finding: &'a Finding, case: &CaseResult) -> Advice<'a> {
    let mut block = Advice { title: "latency".to_owned(), findings: vec![finding], ..Advice::default() };
    block.add(Label::What, causes::sentence(finding, case));
    block.add(Label::Fix, causes::words(finding, case).remedy.to_owned());
    block.add(
        Label::Gain,
        "In latency: that result would come sooner, but the span may not shorten.".to_owned(),
    );
    block
}

/// A hint changes the kernels, so its block has a bound where a fix's has a gain.
pub fn hint<'a>(hint: &Hint, forecast: &Forecast, case: &CaseResult) -> Advice<'a> {
    let mut block = Advice { title: format!("a hint: {}", hint.name), ..Advice::default() };
    let example = shorten(&hint.example, LONGEST_PLACE);
    block.add(Label::What, format!("{}, such as {example}.", forecast::evidence(hint, forecast)));
    if !hint.places.is_empty() {
        let places = hint.places.iter().map(|place| location(None, Some(place), None, LONGEST_PLACE));
        block.add(Label::Where, format!("{}.", places.collect::<Vec<_>>().join("; ")));
    }
    block.add(Label::Try, how_to_try(hint, case.trace()).to_owned());

    let mut bound = "No trace can say what that gains.".to_owned();
    if let Some(gain) = hint.gain_without {
        let left = Scale::of(forecast).each(account::span_without(forecast, gain));
        bound += &format!(" If all of it took no time, {left} would be left ({}).", times(gain));
    }
    block.add(Label::Bound, bound);
    block
}

/// `cudaStreamSynchronize in train.py:18, Tensor.item (20 times, 8.10 ms)`.
fn describe_site(site: &Site) -> String {
    let Site { rank, count: times, time_ns, .. } = *site;
    let place = location(rank, site.place.as_deref(), site.inside.as_deref(), LONGEST_PLACE);
    let is_placed = site.place.is_some() || site.inside.is_some();
    let name = match &site.function {
        Some(function) if place.is_empty() => function.clone(),
        Some(function) => format!("{function} in {place}"),
        None if is_placed => place,
        None => location(rank, Some("the host's own code, in no named range"), None, LONGEST_PLACE),
    };
    let doing = site.kind.map(|kind| format!("{}, ", account::meaning(kind))).unwrap_or_default();
    let how_often = if times == 1 { "once".to_owned() } else { count(times, "time") };
    format!("{name} ({doing}{how_often}, {})", show_time(time_ns))
}
