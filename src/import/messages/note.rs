//! What helps in reading the results of an import: what was assumed, and what a trace cannot tell.

use std::{collections::BTreeMap, fmt};

use super::{job::JobNote, recorder::RecorderNote};
use crate::{base::units::show_size, trace::Direction};

#[derive(Debug, Clone)]
pub enum Note {
    Occurrence { range: String, chosen: usize, of: usize },
    StreamsTakenAsNonBlocking,
    StreamsTakenAsBlocking(Vec<String>),
    Migrated(MigratedBytes),
    NoSyncs,
    OneStream,
    WaitsInferred,
    NoGraphEdges,
    NoDeviceProps,
    NoSerialControl,
    Recorder(RecorderNote),
    Job(JobNote),
}

/// How much unified memory moved.
#[derive(Debug, Clone, Default)]
pub struct MigratedBytes {
    pub total: u64,
    pub on_demand: u64,
    pub by_direction: BTreeMap<Direction, u64>,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const KINDS_UNKNOWN: &str = "the trace does not say whether the streams are blocking";
        match self {
            Self::Occurrence { range, chosen, of } => {
                write!(f, "this is `{range}` number {chosen} of {of}; --occurrence picks another")
            }
            Self::StreamsTakenAsNonBlocking => {
                write!(f, "{KINDS_UNKNOWN}. They are taken to be non-blocking, as PyTorch's are")
            }
            Self::StreamsTakenAsBlocking(streams) => write!(
                f,
                "{KINDS_UNKNOWN}. These took strict turns with the default stream, and are taken to be: {}",
                streams.join(", ")
            ),
            Self::Recorder(note) => note.fmt(f),
            Self::Job(note) => note.fmt(f),
            Self::Migrated(bytes) => write!(f, "{bytes}"),
            Self::NoSyncs => f.write_str(
                "the trace has no syncs and no event waits. If the profiler left them out, their cost shows \
                 as launch_bound or unknown",
            ),
            Self::OneStream => f.write_str("all the work is in one stream, so nothing could overlap"),
            Self::WaitsInferred => f.write_str(
                "the trace does not say what each cudaStreamWaitEvent waited for, so event waits are inferred \
                 from timing. Record with enable_cuda_sync_events in PyTorch, or --cuda-event-trace=true in \
                 Nsight Systems",
            ),
            Self::NoGraphEdges => {
                f.write_str("the trace does not hold the edges of a graph, so they are inferred from timing")
            }
            Self::NoDeviceProps => {
                f.write_str("the trace lacks the GPU's limits, so it cannot tell whether the SMs were full")
            }
            Self::NoSerialControl => f.write_str(
                "a trace has no serial control, so it cannot tell the speedup or give the verdict \
                 `contended`. It does not show which work needs whose results, and the profiler makes every \
                 call slower",
            ),
        }
    }
}

impl fmt::Display for MigratedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        for (direction, &bytes) in &self.by_direction {
            let way = match direction {
                Direction::H2d => "to the GPU",
                Direction::D2h => "to the host",
                Direction::D2d => "between GPUs",
            };
            parts.push(format!("{} {way}", show_size(bytes)));
        }
        write!(f, "{} of unified memory migrated: {}. ", show_size(self.total), parts.join(", "))?;

        if self.on_demand == 0 {
            write!(f, "All of it was prefetched")?;
        } else {
            let size = show_size(self.on_demand);
            write!(f, "{size} moved on demand, which cudaMemPrefetchAsync can do beforehand")?;
        }
        write!(f, ". Migrations are in no stream, and count as neither copies nor overlap")
    }
}
