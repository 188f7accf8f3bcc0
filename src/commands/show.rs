//! `concbench show`: printing saved results again.

use std::path::PathBuf;

use super::{
    console::{Ending, print},
    options::Output,
};
use crate::{base::error::Result, report, results::store};

/// Print saved results again; it needs no GPU
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  concbench show results/h100\n  concbench show results/h100/mps.json --format csv"
)]
pub struct Args {
    /// A folder that `run --out` wrote, a folder of those, or one file
    #[arg(value_name = "DIR")]
    pub path: PathBuf,
    #[command(flatten)]
    pub output: Output,
}

pub fn run(args: &Args) -> Result<Ending> {
    let sets = store::load(&args.path)?;
    let records: Vec<_> = sets.into_iter().flat_map(|set| set.records).collect();
    print(&report::render(&records, args.output.format, args.output.layout()))?;
    Ok(Ending::Done)
}
