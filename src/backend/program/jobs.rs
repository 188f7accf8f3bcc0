//! A run's jobs, and the figures that they give. `recorder/jobs.rs` writes the logs that are read here.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::library;
use crate::{
    base::{
        quantile::quantile,
        units::{Ns, SECOND, micros},
    },
    plan::JobsPerRange,
    stats::{Metric, Metrics},
    trace::intervals::{self, Interval},
};

/// One NVTX range, or one whole process.
#[derive(Debug, Clone, Copy)]
pub struct Job {
    pub start: Ns,
    pub end: Ns,
    /// How many jobs it counts as.
    pub weight: u32,
}

/// The time that counts, and what was done in it.
pub struct Tally {
    pub metrics: Metrics,
    /// How many ranges lie wholly inside it.
    pub whole_ranges: usize,
    /// Its share of the time in which any copy had jobs.
    pub counted_share: f64,
}

/// A process makes its log when it reaches its first job.
pub fn logs(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// The jobs of all the processes of one copy.
pub fn read(folder: &Path, per_range: JobsPerRange) -> Result<Vec<Job>, String> {
    let unreadable = |error| format!("cannot read the log of its jobs: {error}");
    let mut jobs = Vec::new();
    for path in logs(folder).map_err(unreadable)? {
        let log = fs::read_to_string(&path).map_err(unreadable)?;
        if !library::can_grow(&path) {
            return Err(library::no_room("the log of its jobs"));
        }
        for line in log.split_inclusive('\n') {
            jobs.push(parse(line, per_range)?);
        }
    }
    Ok(jobs)
}

fn parse(line: &str, per_range: JobsPerRange) -> Result<Job, String> {
    const DAMAGED: &str = "the log of its jobs is damaged; is the temporary folder full?";
    let fields: Vec<&str> = line.strip_suffix('\n').ok_or(DAMAGED)?.split(' ').collect();
    let [start, end, payload] = fields[..] else { return Err(DAMAGED.to_owned()) };
    let weight = match per_range {
        JobsPerRange::Fixed(jobs) => jobs,
        JobsPerRange::Payload if payload == "-" => return Err("a range has no payload to count".to_owned()),
        JobsPerRange::Payload => payload
            .parse()
            .map_err(|_| format!("a range's payload is {payload}, which is no count of jobs"))?,
    };
    Ok(Job { start: start.parse().or(Err(DAMAGED))?, end: end.parse().or(Err(DAMAGED))?, weight })
}

/// Counts only the time in which every copy has jobs, since one that is left alone speeds up.
pub fn tally_ranges(copies: &[Vec<Job>]) -> Option<Tally> {
    let start = copies.iter().map(|jobs| extent(jobs).0).max()?;
    let end = copies.iter().map(|jobs| extent(jobs).1).min()?;
    tally(&copies.concat(), (start, end))
}

/// How far a process has got at some moment is unknown, so all of the time counts.
pub fn tally_processes(processes: &[Job]) -> Option<Tally> {
    tally(processes, extent(processes))
}

fn extent(jobs: &[Job]) -> Interval {
    intervals::hull(jobs.iter().map(|job| (job.start, job.end)))
}

/// A job at the window's edge counts for its share inside, and gives no latency.
fn tally(jobs: &[Job], window: Interval) -> Option<Tally> {
    let (start, end) = window;
    let mut done = 0.0;
    let mut latencies = Vec::new();
    for job in jobs {
        let inside = job.end.min(end) - job.start.max(start);
        if start <= job.start && job.end <= end {
            done += f64::from(job.weight);
            latencies.push((micros(job.end - job.start), job.weight));
        } else if inside > 0 {
            done += f64::from(job.weight) * inside as f64 / (job.end - job.start) as f64;
        }
    }
    if end <= start || done == 0.0 {
        return None;
    }

    let length = end - start;
    // The gate judges the span. A program that runs for a set time is slower only by its time for each job.
    let mut metrics = Metrics::from([
        (Metric::Span, micros(length) / done),
        (Metric::Jobs, done * SECOND as f64 / length as f64),
    ]);
    metrics.extend(quantile(&mut latencies, 0.5).map(|latency| (Metric::JobMedian, latency)));
    metrics.extend(quantile(&mut latencies, 0.99).map(|latency| (Metric::JobP99, latency)));
    let counted_share = length as f64 / intervals::length(extent(jobs)) as f64;
    Some(Tally { metrics, whole_ranges: latencies.len(), counted_share })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::units::MS;

    /// Jobs one after another. Times are in milliseconds.
    fn series(from: Ns, count: Ns, length: Ns, weight: u32) -> Vec<Job> {
        let starts = (0..count).map(|index| (from + index * length) * MS);
        starts.map(|start| Job { start, end: start + length * MS, weight }).collect()
    }

    #[test]
    fn a_copy_that_is_left_alone_does_not_count() {
        let outlasting = [series(0, 3, 40, 1), series(120, 80, 1, 1)].concat();
        let tally = tally_ranges(&[series(0, 10, 10, 8), outlasting]).unwrap();
        assert_eq!(tally.metrics[&Metric::Jobs], (80.0 + 2.5) / 0.1);
        assert_eq!(tally.metrics[&Metric::JobMedian], 10_000.0);
        assert_eq!(tally.metrics[&Metric::JobP99], 40_000.0);
        assert_eq!((tally.whole_ranges, tally.counted_share), (12, 0.5));
    }

    #[test]
    fn copies_that_never_ran_together_give_no_rate() {
        assert!(tally_ranges(&[series(0, 2, 10, 1), series(20, 2, 10, 1)]).is_none());
    }

    #[test]
    fn whole_processes_count_until_the_last_has_ended() {
        let tally = tally_processes(&[series(0, 1, 1000, 1), series(0, 1, 2000, 1)].concat()).unwrap();
        assert_eq!(tally.metrics[&Metric::Jobs], 1.0);
    }

    #[test]
    fn a_payload_counts_only_where_it_is_asked_for() {
        assert_eq!(parse("1 2 77\n", JobsPerRange::Fixed(4)).unwrap().weight, 4);
        assert_eq!(parse("1 2 77\n", JobsPerRange::Payload).unwrap().weight, 77);
        for line in ["1 2 -\n", "1 2 2.5\n", "1 2 7", "1 2\n"] {
            assert!(parse(line, JobsPerRange::Payload).is_err(), "{line}");
        }
    }
}
