//! The ranks of an export's processes.

use std::collections::{BTreeSet, HashMap};

use super::{database::Database, tables::thread};
use crate::import::recording::{Rank, Recording};

/// The variables in which launchers give the rank and the job's size: torchrun's, Open MPI's, MPICH's and Slurm's.
const VARIABLES: [(&str, &str); 4] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
];

/// Call it once the operations are read.
pub fn read(database: &Database, recording: &mut Recording) -> rusqlite::Result<()> {
    database.read_rows("MPI_RANKS", |row| {
        let rank = u32::try_from(row.number("rank")?).ok()?;
        recording.ranks.insert(thread(row).process, Rank { rank, ..Rank::default() });
        Some(())
    })?;

    // The environment is that of the command that nsys started. If that was a launcher, its ranks had others.
    let working: BTreeSet<i64> = recording.ops.iter().map(|op| op.process()).collect();
    let (1, Some(&process)) = (working.len(), working.first()) else { return Ok(()) };
    let mut numbers = HashMap::<String, u32>::new();
    database.read_rows("META_DATA_CAPTURE", |row| {
        let setting = row
            .text("value")
            .filter(|_| row.text("name").is_some_and(|name| name.ends_with(":ENVIRONMENT_VARIABLE")))?;
        let (variable, value) = setting.split_once('=')?;
        if VARIABLES.iter().any(|&(rank, world)| variable == rank || variable == world) {
            numbers.insert(variable.to_owned(), value.trim_matches('"').parse().ok()?);
        }
        Some(())
    })?;

    if let Some((&rank, world)) =
        VARIABLES.iter().find_map(|&(rank, world)| Some((numbers.get(rank)?, world)))
    {
        let known = recording.ranks.entry(process).or_insert(Rank { rank, ..Rank::default() });
        known.world = numbers.get(world).copied().filter(|&world| world > known.rank);
    }
    Ok(())
}
