//! Each fix in plain words. Methods of these names on `Fix` itself take the place of this file.

use crate::graph::Fix;

pub trait FixWords: Copy {
    fn words(self) -> [&'static str; 3];

    fn problem(self) -> &'static str {
        self.words()[0]
    }

    fn change(self) -> &'static str {
        self.words()[1]
    }

    fn experiment(self) -> &'static str {
        self.words()[2]
    }
}

impl FixWords for Fix {
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Balance => {
                ["The ranks have unequal work.", "Even out the ranks' work.", "copy_compute_pipeline"]
            }
            Self::BatchCopies => {
                ["Small copies run one by one.", "Make the small copies one.", "small_copies"]
            }
            Self::CopyStream => [
                "Copies and kernels take turns in one stream.",
                "Copy in another stream.",
                "copy_compute_pipeline",
            ],
            Self::Graph => {
                ["Kernels are launched one by one.", "Launch the kernels as a graph.", "launch_gaps"]
            }
            Self::HostWork => [
                "The thread that issues work also does long work of its own.",
                "Move the host's work off the thread that launches.",
                "launch_gaps",
            ],
            Self::MoreConnections => {
                ["Streams share hardware work queues.", "Use more work queues.", "work_queues"]
            }
            Self::NoFree => ["Memory is freed between launches.", "Keep the memory.", "implicit_sync"],
            Self::NoSync => [
                "The host stops to wait for the GPU, and issues nothing meanwhile.",
                "Do not wait for the GPU there.",
                "launch_blocking",
            ],
            Self::NonBlocking => [
                "The legacy default stream fences the others.",
                "Make the streams non-blocking.",
                "default_stream",
            ],
            Self::OverlapCollectives => {
                ["A collective follows all the compute.", "Split the collective.", "copy_compute_pipeline"]
            }
            Self::OwnStream => [
                "The legacy default stream fences the others.",
                "Take that work off the default stream.",
                "default_stream",
            ],
            Self::Pinned => [
                "Copies of pageable memory are slow, and hold the host.",
                "Copy from pinned memory.",
                "pageable_memcpy",
            ],
            Self::Preloaded => {
                ["Code is loaded in the midst of the work.", "Load the code beforehand.", "lazy_loading"]
            }
            Self::Reuse => ["Every step sets the same thing up.", "Set it up once.", "graph_update"],
            Self::SideCallback => {
                ["A host function holds its stream up.", "Move it to another stream.", "callback_in_stream"]
            }
            Self::Streams => {
                ["Small grids share one stream.", "Give them streams of their own.", "shared_stream"]
            }
        }
    }
}
