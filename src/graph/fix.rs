//! The changes that can be tried on a program.

use crate::base::keyword::keywords;

keywords! {
    /// In alphabetical order, which is how a combination is named.
    pub enum Fix {
        Balance = "balance",
        BatchCopies = "batch_copies",
        CopyStream = "copy_stream",
        Graph = "graph",
        HostWork = "host_work",
        MoreConnections = "more_connections",
        NoFree = "no_free",
        NoSync = "no_sync",
        NonBlocking = "non_blocking",
        OverlapCollectives = "overlap_collectives",
        OwnStream = "own_stream",
        Pinned = "pinned",
        Preloaded = "preloaded",
        Reuse = "reuse",
        SideCallback = "side_callback",
        Streams = "streams",
    }
}

impl Fix {
    /// What must be true of the program for the change to be right, and to gain what is predicted.
    pub fn assumes(self) -> &'static str {
        match self {
            Self::Balance => "the work can be dealt out among the ranks in equal shares",
            Self::BatchCopies => "the data of those copies is ready together",
            Self::OverlapCollectives => {
                "the collective's parts become ready as the compute before it goes on"
            }
            Self::Reuse => "what is set up or asked does not change from step to step",
            Self::SideCallback => "the work behind the host function does not need its results",
            Self::Streams => "the work that gets separate streams is independent",
            Self::CopyStream => "each copy has a buffer of its own, so it need not wait for earlier kernels",
            Self::Graph => {
                "shapes and addresses are fixed, and the host's short gaps are the cost of issuing"
            }
            Self::HostWork => "other threads or processes can do that work, and keep up",
            Self::MoreConnections => "nothing",
            Self::NoFree => "there is memory enough to keep the buffers",
            Self::NoSync => "the host does not need the results to issue what comes next",
            Self::NonBlocking => "nothing relies on the default stream's fence",
            Self::OwnStream => "that work depends only on the stream that it moves to",
            Self::Pinned => "the data is made in pinned memory, and left alone until its copy has ended",
            Self::Preloaded => "the kernels can be loaded before this work begins",
        }
    }
}
