//! Running the experiments in turn, saving and printing each as it goes.
//!
//! With `--runs`, each run goes through all the experiments. That starts no more processes than it must, and
//! spreads a case's runs over the whole time, so that a passing disturbance falls on only one of them.

use std::{sync::Arc, time::Instant};

use super::{prepare::Batches, printing::Printing, progress::Progress};
use crate::{
    backend::Backend,
    base::{
        error::{Error, Result},
        os,
        units::count,
    },
    commands::{console::tell, records},
    hardware::host::HostSpeed,
    measure::typical_host,
    report::clean,
    results::{Record, destination::Destination, repeats::Repeats},
};

pub struct Execution<'a> {
    backend: &'a mut Backend,
    destination: &'a mut Destination,
    printing: Printing,
    runs: usize,
    /// As each run so far has measured it.
    hosts: Vec<HostSpeed>,
    /// What stopped the run.
    error: Option<Error>,
    has_failed_output: bool,
}

/// What a run leaves, whether or not it got to its end.
#[derive(Default)]
pub struct Done {
    pub records: Arc<[Record]>,
    /// The experiments in which no case that ran has an expectation.
    pub unchecked: Vec<String>,
    /// It stopped the run, and is reported once the results so far are printed.
    pub error: Option<Error>,
    /// Saving or printing failed.
    pub has_failed_output: bool,
}

/// An experiment, and what has come of it so far.
struct Underway<'a> {
    batches: Batches<'a>,
    /// It is shared with the threads that save and print it, which Ctrl-C does not wait for.
    record: Arc<Record>,
    /// One for each case, if there are several runs.
    repeats: Vec<Repeats>,
    is_printed: bool,
}

impl<'a> Execution<'a> {
    pub fn new(backend: &'a mut Backend, destination: &'a mut Destination, printing: Printing) -> Self {
        Self {
            backend,
            destination,
            printing,
            runs: 1,
            hosts: Vec::new(),
            error: None,
            has_failed_output: false,
        }
    }

    pub fn run_all(mut self, empty_records: Vec<Record>, planned: Vec<Batches<'_>>) -> Done {
        self.runs = empty_records.iter().find_map(|record| record.planned_runs).unwrap_or(1);
        let mut bar = Progress::new(empty_records.iter().map(Record::planned_progress).sum());
        let mut all = Vec::new();
        for (record, batches) in empty_records.into_iter().zip(planned) {
            all.push(Underway { batches, record: Arc::new(record), repeats: Vec::new(), is_printed: false });
        }

        for run in 1..=self.runs {
            if self.must_stop() {
                break;
            }
            self.begin_run(run, &all);
            self.run_experiments(run, &mut all, &mut bar);
        }
        bar.finish();
        self.finish(all)
    }

    fn must_stop(&self) -> bool {
        os::interrupted().is_some() || self.error.is_some()
    }

    fn stop_if_failed(&mut self, output: Result<()>) {
        if let Err(error) = output {
            self.has_failed_output = true;
            self.error.get_or_insert(error);
        }
    }

    fn begin_run(&mut self, run: usize, all: &[Underway<'_>]) {
        let Backend::Gpu(session) = &mut *self.backend else { return };
        if run > 1
            && let Err(unavailable) = session.restart()
        {
            self.error = Some(unavailable.into());
            return;
        }
        self.hosts.push(session.host());

        let cases = all.iter().flat_map(|experiment| experiment.batches.iter().flatten());
        let plans = cases.filter(|planned| planned.unsupported.is_none()).map(|planned| &*planned.plan);
        let device = &session.info().limits;
        let runnable = plans.filter(|plan| plan.unsupported(device).is_none() && plan.uncompiled().is_none());
        session.start_workers(&runnable.collect::<Vec<_>>());
    }

    fn run_experiments(&mut self, run: usize, all: &mut [Underway<'_>], bar: &mut Progress) {
        let total = all.len();
        let lead = if self.runs > 1 { format!("run {run} of {} ", self.runs) } else { String::new() };
        for (index, experiment) in all.iter_mut().enumerate() {
            if self.must_stop() {
                break;
            }
            let start = Instant::now();
            let saved = self.run_experiment(experiment, run, bar);
            self.stop_if_failed(saved);
            bar.make_way(|| {
                tell(&format!("{lead}[{}/{total}] {}", index + 1, progress(&experiment.record, start)))
            });
            if run == self.runs {
                let printed = bar.make_way(|| self.print(experiment, index));
                self.stop_if_failed(printed);
            }
        }
    }

    /// Runs one experiment until it ends, is interrupted or cannot be saved.
    fn run_experiment(
        &mut self,
        experiment: &mut Underway<'_>,
        run: usize,
        bar: &mut Progress,
    ) -> Result<()> {
        let Underway { batches, record, repeats, .. } = experiment;
        let mut first = 0;
        for batch in batches {
            if os::interrupted().is_some() {
                break;
            }
            let end = first + batch.len();
            let cases = if self.runs > 1 {
                repeats.resize_with(record.planned_cases, Repeats::default);
                records::repeat_batch(self.backend, batch, &mut repeats[first..end])
            } else {
                records::run_batch(self.backend, batch)
            };
            bar.add(&record.experiment.name, cases.len());

            let so_far = Arc::make_mut(record);
            if run == 1 {
                so_far.cases.extend(cases);
            } else {
                so_far.cases.splice(first..end, cases);
                so_far.provenance.host = typical_host(&self.hosts);
            }
            self.destination.save_progress(record)?;
            first = end;
        }
        if run == self.runs { self.destination.finish(record) } else { Ok(()) }
    }

    fn print(&self, experiment: &mut Underway<'_>, index: usize) -> Result<()> {
        if experiment.is_printed || experiment.record.cases.is_empty() {
            return Ok(());
        }
        experiment.is_printed = true;
        self.printing.after_experiment(&experiment.record, index == 0)
    }

    /// Saves and prints the experiments whose last run never came, and then what ends the output.
    fn finish(mut self, mut all: Vec<Underway<'_>>) -> Done {
        for experiment in all.iter().filter(|experiment| !experiment.is_printed) {
            let saved = self.destination.finish(&experiment.record);
            self.stop_if_failed(saved);
        }

        let mut done = Done::default();
        for (index, experiment) in all.iter_mut().enumerate() {
            let printed = self.print(experiment, index);
            self.stop_if_failed(printed);
            if !was_checked(&experiment.batches, &experiment.record) {
                done.unchecked.push(clean(&experiment.record.experiment.name));
            }
        }

        // A record that is still shared is one whose saving or printing was given up, after an interrupt.
        let begun =
            all.into_iter().map(|experiment| experiment.record).filter(|record| !record.cases.is_empty());
        if let Some(records) = begun.map(Arc::into_inner).collect() {
            done.records = records;
            let printed = self.printing.after_run(&done.records);
            self.stop_if_failed(printed);
        }
        Done { error: self.error, has_failed_output: self.has_failed_output, ..done }
    }
}

/// `mps: 4 cases measured in 1.2 s`.
fn progress(record: &Record, start: Instant) -> String {
    let name = clean(&record.experiment.name);
    let cases = count(record.cases.len(), "case");
    format!("{name}: {cases} {} in {:.1} s", record.origin, start.elapsed().as_secs_f64())
}

/// Whether some case both ran and has an expectation.
fn was_checked(batches: &Batches<'_>, record: &Record) -> bool {
    let mut cases = batches.iter().flatten().zip(&record.cases);
    cases.any(|(planned, result)| planned.has_expectations() && result.summary.is_some())
}
