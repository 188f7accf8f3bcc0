//! One program, before and after a change.

use super::{
    account::location,
    comparison::part::Part,
    figures::{percent, times, with_interval},
    forecast,
    table::{Highlight, Table},
};
use crate::{
    base::{
        keyword::Keyword,
        units::{Ns, US, count, show_size, show_time, significant},
    },
    graph::{Gain, HostTimes},
    report::text::{distinct, shorten},
    results::{
        CaseResult, Record,
        compare::{
            Comparison,
            steps::{Answer, Check, MAJOR_PHASE, Moved, OtherMix, Phase, PhaseChange, ProgramChange, Rule},
        },
    },
    stats::{Metric, estimate::Estimate, runs::ADVISED_RUNS},
};

/// Two spans are of the same work if their numbers of kernels differ by no more than this share.
const SAME_KERNELS: f64 = 0.05;
/// Steps that have less than this share of a trace's span do not stand for it.
const MOST_OF_THE_SPAN: f64 = 0.75;
const FEW_STEPS: f64 = 8.0;
const MOST_ROWS: usize = 10;
const MOST_NAMED_SYNCS: usize = 5;
const LONGEST_LOCATION: usize = 60;
/// A message has no column to fit.
const WHOLE_LOCATION: usize = 200;
/// A smaller allowance for the host is not worth a sentence.
const LEAST_ALLOWANCE: f64 = 0.03;

/// All that is said of traces. Empty for any other comparison.
pub fn parts(comparison: &Comparison<'_>) -> Vec<Part> {
    let mut parts = Vec::new();
    for change in &comparison.programs {
        let names = [&comparison.names[0], &comparison.names[change.set]].map(String::as_str);
        parts.extend(answer(change, names).map(Part::Answer));
        parts.extend(spans(comparison, change, names).into_iter().map(Part::Paragraph));
        let checks: Vec<String> = (comparison.step_gate.checks(change).into_iter())
            .map(|check| format!("{}: {}", check.answer, finding(comparison, change, check)))
            .collect();
        parts.extend((!checks.is_empty()).then_some(Part::List(checks)));
        parts.extend(predictions(change).map(Part::Paragraph));
        if change.phases.len() + change.went.len() + change.came.len() > 1 && !change.phases.is_empty() {
            parts.push(Part::Table(phases(change)));
        }
        for (index, phase) in change.phases.iter().enumerate() {
            let of =
                if change.phases.len() > 1 { format!("phase {}", index + 1) } else { "a step".to_owned() };
            parts.extend(moved(&format!("The critical path of {of}, as traced"), &phase.path));
            let syncs = phase.syncs.as_ref().map_or(&[][..], |syncs| &syncs.places);
            parts.extend(moved(&format!("Calls that wait for the GPU, in {of}"), syncs));
        }
        let notes = notes(change, names);
        parts.extend((!notes.is_empty()).then_some(Part::List(notes)));
    }
    parts
}

fn time(nanoseconds: f64) -> String {
    show_time(nanoseconds.round() as Ns)
}

/// `2`, `0.10`.
fn amount(count: f64) -> String {
    if (count - count.round()).abs() < 0.005 { format!("{count:.0}") } else { significant(count) }
}

/// `3.96× as fast as before [3.95, 3.97]`.
fn as_fast(ratio: &Estimate, baseline: &str) -> String {
    let text = with_interval(ratio, "×");
    match text.split_once(' ') {
        Some((ratio, interval)) => format!("{ratio} as fast as {baseline} {interval}"),
        None => format!("{text} as fast as {baseline}"),
    }
}

fn answer(change: &ProgramChange<'_>, [before, after]: [&str; 2]) -> Option<String> {
    let ratio = as_fast(&change.ratio()?, before);
    let ([then, now], of) = match &change.phases[..] {
        [only] if only.before.first().is_request => (only.times(), "a request".to_owned()),
        [only] => (only.times(), "a step".to_owned()),
        all => (change.whole_times(), format!("for the steps of {before}'s {}", count(all.len(), "phase"))),
    };
    let other_work = change.phases.iter().any(PhaseChange::does_other_work);
    let caveat = if other_work { " The steps do different work." } else { "" };
    let lead = if is_partial(change) { "In the phases that both have, " } else { "" };
    let mix = change.other_mix().map(|mix| other_mix(&mix)).unwrap_or_default();
    Some(format!("{lead}{after} is {ratio}: {} → {} {of}.{caveat}{mix}", time(then), time(now)))
}

fn other_mix(mix: &OtherMix<'_>) -> String {
    let evidence = match *mix {
        OtherMix::Outer { kernel, steps: [then, now] } => {
            format!(
                "{} came once in {then:.0} steps, and now comes once in {now:.0}",
                shorten(kernel, LONGEST_LOCATION)
            )
        }
        OtherMix::Phases { grown, other, factor } => {
            format!("phase {} has {factor:.1}× as many steps for each of phase {}'s", grown + 1, other + 1)
        }
    };
    format!(" That may not be the whole job's ratio, since its loops run in other proportions: {evidence}.")
}

fn is_partial(change: &ProgramChange<'_>) -> bool {
    change.unpaired_shares().iter().any(|&share| share >= MAJOR_PHASE)
}

/// Each device's whole span, where steps do not tell the story.
fn spans(comparison: &Comparison<'_>, change: &ProgramChange<'_>, names: [&str; 2]) -> Vec<String> {
    let lead = if change.phases.is_empty() {
        "There are no steps to compare, so these are whole spans, which depend on how much was traced."
    } else if is_partial(change) {
        "Much of the time is in loops that only one has. The whole spans depend on how much was traced."
    } else if !(are_steps_most(change.before) && are_steps_most(change.after)) {
        "The steps are only a part of what was traced. The whole spans depend on how much that was."
    } else if change.main_phase().is_some_and(|main| main.before.steps().min(main.after.steps()) < FEW_STEPS)
    {
        "There are few steps, so the whole spans may say more, if as much was traced."
    } else {
        return Vec::new();
    };
    let mut texts = vec![lead.to_owned()];
    for row in &comparison.rows {
        if let (Some(before), Some(after)) = (row.base(), row.cells[change.set].entry) {
            texts.extend(of_spans(before.case, after.case, names));
        }
    }
    vec![texts.join(" ")]
}

fn are_steps_most(record: &Record) -> bool {
    record.cases.iter().filter_map(|case| case.forecast.as_ref()).any(|forecast| {
        let steady: Ns = forecast.phases.iter().map(|phase| phase.span_ns).sum();
        steady as f64 >= MOST_OF_THE_SPAN * forecast.traced_ns as f64
    })
}

fn of_spans(before: &CaseResult, after: &CaseResult, names: [&str; 2]) -> Option<String> {
    let span = |case: &CaseResult| Some(time(case.median(Metric::Span)? * US as f64));
    let ratio = as_fast(&after.times_as_fast_as(before)?, names[0]);
    let mut text =
        format!("On {}, {} is {ratio}: {} → {}.", before.variant, names[1], span(before)?, span(after)?);
    if before.kernels.abs_diff(after.kernels) as f64 > SAME_KERNELS * before.kernels as f64 {
        let kernels = count(before.kernels, "kernel");
        text += &format!(" They have {kernels} and {}, so they may not be of the same work.", after.kernels);
    }
    Some(text)
}

/// Of the device whose steps take longest.
fn chief_cases<'a>(change: &ProgramChange<'a>) -> Option<[&'a CaseResult; 2]> {
    let case = |record: &'a Record, phase: Option<&Phase<'_>>| {
        let device = phase.map(|phase| phase.first().device.to_string());
        record.cases.iter().find(|case| case.device == device).or(record.cases.first())
    };
    let main = change.main_phase();
    Some([
        case(change.before, main.map(|main| &main.before))?,
        case(change.after, main.map(|main| &main.after))?,
    ])
}

fn predictions(change: &ProgramChange<'_>) -> Option<String> {
    let [before, after] = chief_cases(change)?;
    let mut texts = Vec::new();
    if let Some((before, after)) = before.summary.as_ref().zip(after.summary.as_ref())
        && before.verdict != after.verdict
    {
        texts.push(format!("The verdict goes from {} to {}.", before.verdict, after.verdict));
    }
    if let Some(forecast) = &before.forecast {
        let predicted =
            |gain: &Gain| with_interval(&Estimate { median: gain.gain, interval: gain.range }, "×");
        let best = forecast.best_fix();
        texts.extend(best.map(|best| {
            format!("The best fix before was {}, predicted at {}.", best.name(), predicted(best))
        }));
        // The user may have made another.
        let is_spent = |gain: &&Gain| {
            let left = after.forecast.as_ref().map(|forecast| forecast.gain_of(gain.fixes[0]));
            left.is_some_and(|left| !left.is_some_and(Gain::is_worth_making))
        };
        let others = forecast.gains.iter().filter(|&gain| gain.fixes.len() == 1 && Some(gain) != best);
        for gain in others.filter(|gain| gain.is_worth_making()).filter(is_spent) {
            texts.push(format!(
                "{}, predicted at {}, has nothing left to gain.",
                gain.name(),
                predicted(gain)
            ));
        }
    }
    texts.extend(forecast::headline(after).map(|headline| format!("What is left: {headline}")));
    (!texts.is_empty()).then(|| texts.join(" "))
}

fn phases(change: &ProgramChange<'_>) -> Table {
    let mut table = Table::new(&["phase", "longest kernel"], &["steps", "before", "after", "as fast"]);
    let steps = |phase: &Phase<'_>| format!("{:.0}", phase.steps());
    for (phase, number) in change.phases.iter().zip(1..) {
        let [before, after] = phase.times().map(time);
        let counts = format!("{} → {}", steps(&phase.before), steps(&phase.after));
        let ratio = with_interval(&phase.ratio, "×");
        table.push([format!("{number}"), longest_kernel(&phase.after), counts, before, after, ratio]);
    }
    let none = String::new;
    for phase in change.went.iter().take(MOST_ROWS) {
        table.push([
            "went".to_owned(),
            longest_kernel(phase),
            steps(phase),
            time(phase.time()),
            none(),
            none(),
        ]);
    }
    for phase in change.came.iter().take(MOST_ROWS) {
        table.push([
            "came".to_owned(),
            longest_kernel(phase),
            steps(phase),
            none(),
            time(phase.time()),
            none(),
        ]);
    }
    table
}

fn longest_kernel(phase: &Phase<'_>) -> String {
    let longest = phase.first().work.iter().max_by(|a, b| a.time.total_cmp(&b.time));
    let place =
        longest.map(|work| location(None, work.place.as_deref(), Some(&work.name), LONGEST_LOCATION * 2 / 3));
    place.unwrap_or_default()
}

fn place_of(moved: &Moved<'_>, most: usize) -> String {
    let text = location(moved.rank, moved.place, moved.inside, most);
    if text.is_empty() { "(at no one line)".to_owned() } else { text }
}

/// The parts of a path have times, and calls have counts.
fn moved(caption: &str, all: &[Moved<'_>]) -> Vec<Part> {
    if all.is_empty() {
        return Vec::new();
    }
    let mut table = Table::new(&["change", "kind", "where"], &["before", "after"]);
    for moved in all.iter().take(MOST_ROWS) {
        let figure = |value: f64| match moved.kind {
            Some(_) if value == 0.0 => "-".to_owned(),
            Some(_) => time(value),
            None => amount(value),
        };
        let kind = moved.kind.map(Keyword::word).unwrap_or_default().to_owned();
        let place = place_of(moved, LONGEST_LOCATION);
        table.push([moved.trend().to_string(), kind, place, figure(moved.before), figure(moved.after)]);
        if let Some(row) = table.rows.last_mut().filter(|_| moved.kind.is_none() && moved.rise() > 0.0) {
            row[0].highlight = Some(Highlight::Alarm);
        }
    }
    let cut = if all.len() > MOST_ROWS {
        format!(" (the {MOST_ROWS} greatest of {} changes)", all.len())
    } else {
        String::new()
    };
    vec![Part::Paragraph(format!("{caption}{cut}:")), Part::Table(table.without_empty_columns())]
}

/// What a check found, in a sentence that can stand alone.
pub fn finding(comparison: &Comparison<'_>, change: &ProgramChange<'_>, check: Check) -> String {
    let phase = &change.phases[check.phase];
    let step = if change.phases.len() > 1 {
        format!("a step of phase {}", check.phase + 1)
    } else {
        "a step".to_owned()
    };
    match (check.rule, &phase.syncs) {
        (Rule::StepTime, _) => {
            of_time(phase, &step, comparison.step_gate.tolerance.unwrap_or(0.0), check.answer)
        }
        (Rule::NoNewSyncs, None) => String::new(),
        (Rule::NoNewSyncs, Some(syncs)) => {
            let mut text = format!(
                "calls that wait for the GPU go from {} to {} in {step}",
                amount(syncs.before),
                amount(syncs.after)
            );
            if check.answer == Answer::Failed {
                let risen: Vec<&Moved<'_>> = syncs.risen().collect();
                for moved in risen.iter().take(MOST_NAMED_SYNCS) {
                    text +=
                        &format!("; {} more at {}", amount(moved.rise()), place_of(moved, WHOLE_LOCATION));
                }
                if risen.len() > MOST_NAMED_SYNCS {
                    text +=
                        &format!("; and more at {}", count(risen.len() - MOST_NAMED_SYNCS, "other place"));
                }
            }
            text
        }
    }
}

fn of_time(phase: &PhaseChange<'_>, step: &str, tolerance: f64, answer: Answer) -> String {
    let rise = |ratio: f64| format!("{:+.1}%", (1e3 * (1.0 / ratio - 1.0)).round() / 10.0 + 0.0);
    let [before, after] = phase.times().map(time);
    let mut text = format!("{step} goes from {before} to {after}, {}", rise(phase.ratio.median));
    if let Some((low, high)) = phase.ratio.interval {
        text += &format!(" [{}, {}]", rise(high), rise(low));
    }
    text += &format!(", and the tolerance is {}%", (tolerance * 1e4).round() / 1e2);
    match answer {
        Answer::Passed => {}
        Answer::Inconclusive => {
            text += &format!("; `record --runs {ADVISED_RUNS}`, or more, would settle it")
        }
        Answer::Failed => {
            if let Some(most) = phase.path.iter().find(|moved| moved.rise() > 0.0) {
                text += &format!("; {} more at {}", time(most.rise()), place_of(most, WHOLE_LOCATION));
            }
        }
    }
    text
}

/// What the figures rest on, and what makes them hard to compare.
pub fn notes(change: &ProgramChange<'_>, [before, after]: [&str; 2]) -> Vec<String> {
    let Some(main) = change.main_phase() else { return Vec::new() };
    let mut notes = Vec::new();
    for (phase, number) in change.phases.iter().zip(1..) {
        let of = if change.phases.len() > 1 { format!(" of phase {number}") } else { String::new() };
        if phase.fold != 1.0 {
            notes.push(format!(
                "The steps{of} do different work: one of {after} has {} the kernels of one of {before}, and takes {}. \
                 Its figures are scaled to equal work.",
                times(phase.fold), time(phase.after.time())
            ));
        }
        notes.extend(other_work(phase).map(|how| format!("The steps{of} do different work: {how}.")));
    }
    for ((phases, name), share) in
        [(&change.went, before), (&change.came, after)].into_iter().zip(change.unpaired_shares())
    {
        if !phases.is_empty() {
            notes.push(format!(
                "The ratio leaves out {} that only {name} has, with {} of its time.",
                count(phases.len(), "phase"),
                percent(share)
            ));
        }
    }

    let steps = [main.before.first(), main.after.first()];
    if steps[0].ranks != steps[1].ranks {
        let ranks = count(steps[0].ranks, "rank");
        notes.push(format!(
            "{before} has {ranks}, and {after} {}. A step is that of them all.",
            steps[1].ranks
        ));
    }
    if change.before.is_recording != change.after.is_recording {
        notes
            .push("One is a recording and one a profiler's trace, which slow the host unequally.".to_owned());
    }
    let hosts = distinct(steps.iter().map(|step| step.host_times.word()));
    if hosts.contains(&HostTimes::Inflated.word()) {
        notes.push(
            "The host sets the pace, and the profiler's cost to it is in these times. `concbench record` takes its \
             own out."
                .to_owned(),
        );
    } else if hosts.contains(&HostTimes::Corrected.word()) {
        let [then, now] = [steps[0].traced_time, steps[1].traced_time / main.fold].map(time);
        let waits = if steps[0].is_request { ", and so is the wait for requests" } else { "" };
        notes
            .push(format!("Recording's cost is taken out{waits}. As traced, a step takes {then} and {now}."));
    }
    notes.extend(basis(main));
    notes
}

fn other_work(phase: &PhaseChange<'_>) -> Option<String> {
    let [before, after] = phase.work;
    let figures = [
        format!("{} → {} kernels", amount(before.kernels), amount(after.kernels)),
        format!("{:.0} → {:.0} threads in their grids", before.threads, after.threads),
        format!("{} → {} copied or set", show_size(before.bytes as u64), show_size(after.bytes as u64)),
    ];
    let differing = figures.into_iter().zip(before.differences(after)).filter(|&(_, differs)| differs);
    let differing: Vec<String> = differing.map(|(text, _)| text).collect();
    (!differing.is_empty()).then(|| differing.join(", "))
}

fn basis(phase: &PhaseChange<'_>) -> Option<String> {
    phase.ratio.interval?;
    let [before, after] = phase.runs();
    if !phase.rests_on_one_run() {
        return Some(format!("In brackets: the 95% interval over {} and {after}.", count(before, "run")));
    }
    let whose = if before == after { "each" } else { "one side" };
    let mut text = format!(
        "In brackets: the 95% interval over the steps of one run of {whose}, which does not show how processes differ"
    );
    if phase.allowance() >= LEAST_ALLOWANCE {
        text += &format!(" (here by up to about {})", percent(phase.allowance()));
    }
    Some(text + &format!(". For that, use `record --runs {ADVISED_RUNS}`."))
}

/// The ratio of each case of a timed program. Empty for any other comparison.
pub fn of_timed_programs(comparison: &Comparison<'_>) -> Vec<String> {
    let mut texts = Vec::new();
    for row in &comparison.rows {
        let Some(before) = row.base().filter(|base| base.record.is_program) else { continue };
        for (cell, name) in row.cells.iter().zip(&comparison.names).skip(1) {
            let Some(after) = cell.entry.map(|entry| entry.case) else { continue };
            let Some(ratio) = after.times_as_fast_as(before.case) else { continue };
            let mut text = format!("{name} is {}", as_fast(&ratio, &comparison.names[0]));
            if comparison.rows.len() > 1 {
                text = format!("For {}, {text}", before.case.label());
            }
            if let Some((then, now)) = before.case.median(Metric::Jobs).zip(after.median(Metric::Jobs)) {
                text += &format!(": {} → {} jobs a second", significant(then), significant(now));
            }
            texts.push(text + ".");
        }
    }
    texts
}
