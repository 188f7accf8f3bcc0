//! What an import says about the ranks of a job.

use std::{fmt, ops::RangeInclusive};

use super::warning::Warning;
use crate::base::units::{Ns, count, show_time};

/// No more runs of missing ranks are listed.
const MOST_RUNS: usize = 8;

/// Why several files are not one job.
#[derive(Debug)]
pub enum JobRefusal {
    RankTwice { rank: u32, files: [String; 2] },
    DifferentWorlds { files: [String; 2], worlds: [u32; 2] },
    NothingShared { files: [String; 2] },
    DifferentCollectives { files: [String; 2], kernels: [String; 2] },
    DifferentRuns { file: String, fitting: usize, all: usize, first_unmatched: Option<String> },
}

#[derive(Debug, Clone)]
pub enum JobWarning {
    /// With its rank and the job's size, as far as they are known.
    LoneRank {
        rank: Option<(u32, Option<u32>)>,
    },
    MissingRanks {
        runs: Vec<RangeInclusive<u32>>,
        world: u32,
    },
    Unmatched {
        kernels: usize,
        rank: Option<u32>,
        kernel: String,
    },
    InFile {
        file: String,
        warning: Box<Warning>,
    },
    MoreInFiles(usize),
}

#[derive(Debug, Clone)]
pub enum JobNote {
    ClocksAligned { furthest: Ns },
    ClocksNotAligned,
    CommonPart { left_out: usize },
    RanksNumbered { by_file: bool },
}

impl fmt::Display for JobRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RankTwice { rank, files: [a, b] } => write!(
                f,
                "rank {rank} is given twice, in {a} and in {b}. Name one file for each rank, all of one run and \
                 the same steps"
            ),
            Self::DifferentWorlds { files: [a, b], worlds: [of_a, of_b] } => write!(
                f,
                "they are of different jobs: that of {a} has {}, and that of {b} has {of_b}",
                count(*of_a as usize, "rank")
            ),
            Self::NothingShared { files: [a, b] } => write!(
                f,
                "{a} and {b} share no collective, so they seem to be of different jobs. Analyze each alone, or \
                 set them side by side with `concbench compare`"
            ),
            Self::DifferentCollectives { files: [a, b], kernels: [of_a, of_b] } => write!(
                f,
                "their collectives do not match, so they are of different jobs or different steps. {a} begins \
                 with {of_a}, and {b} with {of_b}"
            ),
            Self::DifferentRuns { file, fitting, all, first_unmatched } => {
                write!(
                    f,
                    "their collectives do not match, so they are of different jobs, runs or steps. However the \
                     clocks are aligned, only {fitting} of the {all} in {file} end together with the other ranks'"
                )?;
                first_unmatched
                    .as_ref()
                    .map_or(Ok(()), |kernel| write!(f, ". The first with no partner is {kernel}"))
            }
        }
    }
}

impl fmt::Display for JobWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LoneRank { rank } => {
                match rank {
                    Some((rank, Some(world))) => write!(f, "this is only rank {rank} of {world}")?,
                    Some((rank, None)) => write!(f, "this is only rank {rank} of a job")?,
                    None => write!(f, "this is only one rank of a job")?,
                }
                f.write_str(
                    ", and the other ranks are missing. It cannot tell a collective's transfer from its wait for \
                     them, or which rank is late, so no gain counts on a collective ending sooner. Give every \
                     rank's trace: `concbench analyze DIR`",
                )
            }
            Self::MissingRanks { runs, world } => {
                let is_one = runs.len() == 1 && runs[0].start() == runs[0].end();
                let (ranks, are) = if is_one { ("rank", "is") } else { ("ranks", "are") };
                write!(
                    f,
                    "{ranks} {} of {world} {are} missing. The others may have waited there, so no gain counts \
                     on a collective ending sooner unless all its ranks are here",
                    list(runs)
                )
            }
            Self::Unmatched { kernels, rank, kernel } => {
                let on_rank = rank.map_or(String::new(), |rank| format!(" on rank {rank}"));
                write!(
                    f,
                    "{} did not match on every rank, first {kernel}{on_rank}. Records were lost, or the ranks \
                     ran different ones. No gain counts on these ending sooner",
                    count(*kernels, "collective")
                )
            }
            Self::InFile { file, warning } => write!(f, "{file}: {warning}"),
            Self::MoreInFiles(more) => {
                write!(f, "the files have {}; analyze one alone to see its own", count(*more, "more warning"))
            }
        }
    }
}

/// `1, 3 to 7, 12`.
fn list(runs: &[RangeInclusive<u32>]) -> String {
    let mut words = Vec::new();
    for run in runs.iter().take(MOST_RUNS) {
        words.push(match (run.start(), run.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) if first + 1 == *last => format!("{first}, {last}"),
            (first, last) => format!("{first} to {last}"),
        });
    }
    let more: u32 = runs.iter().skip(MOST_RUNS).map(|run| run.end() - run.start() + 1).sum();
    if more > 0 { format!("{} and {more} more", words.join(", ")) } else { words.join(", ") }
}

impl fmt::Display for JobNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClocksAligned { furthest } => write!(
                f,
                "the files' clocks were up to {} apart, and are aligned by the ends of their collectives",
                show_time(*furthest)
            ),
            Self::ClocksNotAligned => f.write_str(
                "some files share no collective, so nothing aligns their clocks. They are taken to begin together",
            ),
            Self::CommonPart { left_out } => write!(
                f,
                "the ranks' traces begin or end at different points. Only what all of them cover is analyzed, \
                 which leaves out {}",
                count(*left_out, "collective")
            ),
            Self::RanksNumbered { by_file } => write!(
                f,
                "the trace does not give the ranks, so they are numbered in the order of the {}",
                if *by_file { "files" } else { "processes' ids" }
            ),
        }
    }
}
