//! What an import says about the ranks of a job.

use std::fmt;

use crate::base::units::{Ns, count, show_time};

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
