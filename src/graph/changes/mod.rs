//! Each fix, as a change to a replay.

mod changed;
mod copies;
mod host;
mod pinning;
mod streams;
mod waits;

pub use self::changed::Changed;
use super::{fix::Fix, replay::Replay, traced::Traced};

/// The order in which the fixes of a combination are made. A graph comes last, since each of the others
/// can remove something that would end one.
const ORDER: [Fix; 10] = [
    Fix::Pinned,
    Fix::NoSync,
    Fix::NoFree,
    Fix::Preloaded,
    Fix::MoreConnections,
    Fix::OwnStream,
    Fix::NonBlocking,
    Fix::CopyStream,
    Fix::HostWork,
    Fix::Graph,
];

/// Gives what it changed, which is nothing if the fix does not apply.
pub fn make(fix: Fix, traced: &Traced<'_>, replay: &mut Replay) -> Vec<Changed> {
    match fix {
        Fix::Balance
        | Fix::BatchCopies
        | Fix::OverlapCollectives
        | Fix::Reuse
        | Fix::SideCallback
        | Fix::Streams => Vec::new(),
        Fix::CopyStream => copies::move_to_own_streams(traced, replay),
        Fix::Graph => host::capture_graphs(traced, replay),
        Fix::HostWork => host::move_long_stretches(traced, replay),
        Fix::MoreConnections => waits::add_connections(traced, replay),
        Fix::NoFree => waits::drop_frees(traced, replay),
        Fix::NoSync => waits::drop_syncs(traced, replay),
        Fix::NonBlocking => streams::make_non_blocking(traced, replay),
        Fix::OwnStream => streams::move_off_legacy(traced, replay),
        Fix::Pinned => copies::pin(traced, replay),
        Fix::Preloaded => waits::preload(traced, replay),
    }
}

pub fn make_all(fixes: &[Fix], traced: &Traced<'_>, baseline: &Replay) -> Replay {
    let mut replay = baseline.clone();
    for fix in ORDER.into_iter().filter(|fix| fixes.contains(fix)) {
        make(fix, traced, &mut replay);
    }
    replay
}
