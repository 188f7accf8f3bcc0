//! Measures the host's launch cost and bus rates. Every run pays for this, so it takes only milliseconds.

use std::{
    sync::{Arc, Barrier},
    thread,
};

use super::cache::WorkerCache;
use crate::{
    base::{
        os,
        quantile::median,
        units::{MIB, Ns},
    },
    cuda::{self, MemoryKind, Stream, Transfer},
    hardware::host::{HostSpeed, LAUNCHING_THREADS},
    measure::outcome::Stop,
};

/// A copy's time is the median of this many, which leaves out the first, on cold caches.
const TIMINGS: usize = 5;
/// A launch's cost is the lower quartile of this many timings. A new process is often disturbed for
/// several milliseconds, and a reading that is too high gives the experiments other sizes.
const LAUNCH_TIMINGS: usize = 32;
/// In each timing. They are far fewer than fill a launch queue.
const LAUNCHES: Ns = 50;
const THREADED_TIMINGS: usize = 2;
/// For each thread. They take much longer than the threads do to wake.
const THREADED_LAUNCHES: Ns = 100;
const COPY_BYTES: u64 = 4 * MIB;
/// A copy of this size costs only what every copy does, whatever its size.
const TINY_COPY_BYTES: u64 = 8;

pub fn measure_host(cache: &WorkerCache) -> Result<HostSpeed, Stop> {
    let device = Arc::new(cache.context.buffer(MemoryKind::Device, COPY_BYTES)?);
    let pinned = Arc::new(cache.context.buffer(MemoryKind::Pinned, COPY_BYTES)?);
    let pageable = Arc::new(cache.context.buffer(MemoryKind::Pageable, COPY_BYTES)?);
    Ok(HostSpeed {
        upload: rate(cache, &device, &pinned)?,
        download: rate(cache, &pinned, &device)?,
        pageable_upload: rate(cache, &device, &pageable)?,
        pageable_download: rate(cache, &pageable, &device)?,
        launch_ns: launch_cost(cache)?,
        threaded_launch_ns: threaded_launch_cost(cache)?,
    })
}

fn launch_cost(cache: &WorkerCache) -> cuda::Result<Ns> {
    let mut times = Vec::new();
    for _ in 0..LAUNCH_TIMINGS {
        times.push(time_of_a_launch(cache, &cache.stream, LAUNCHES)?);
    }
    times.sort_unstable();
    Ok(times[LAUNCH_TIMINGS / 4])
}

fn threaded_launch_cost(cache: &WorkerCache) -> cuda::Result<Ns> {
    let mut streams = Vec::new();
    for _ in 0..LAUNCHING_THREADS {
        streams.push(cache.context.non_blocking_stream(0)?);
    }

    let mut least = Ns::MAX;
    for _ in 0..THREADED_TIMINGS {
        least = least.min(launch_on_threads(cache, &streams)?);
    }
    Ok((least / LAUNCHING_THREADS).max(1))
}

/// Launches in each stream from a thread of its own. Gives the slowest thread's time for a launch.
fn launch_on_threads(cache: &WorkerCache, streams: &[Stream]) -> cuda::Result<Ns> {
    let start = &Barrier::new(streams.len());
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (core, stream) in streams.iter().enumerate() {
            threads.push(scope.spawn(move || launch_with_others(cache, stream, core, start)));
        }

        let mut slowest = 0;
        for thread in threads {
            slowest = slowest.max(thread.join().expect("launching does not panic")?);
        }
        Ok(slowest)
    })
}

fn launch_with_others(
    cache: &WorkerCache,
    stream: &Stream,
    core: usize,
    start: &Barrier,
) -> cuda::Result<Ns> {
    os::move_to_core(core);
    // A thread's first launch is slow. An error waits until after the barrier, which all must reach.
    let warmed = cache.context.bind().and_then(|()| cache.launch_empty_kernel(stream));
    start.wait();
    warmed?;
    time_of_a_launch(cache, stream, THREADED_LAUNCHES)
}

fn time_of_a_launch(cache: &WorkerCache, stream: &Stream, launches: Ns) -> cuda::Result<Ns> {
    let start = os::now();
    for _ in 0..launches {
        cache.launch_empty_kernel(stream)?;
    }
    let elapsed = os::now() - start;
    cache.context.sync_stream(stream)?;
    Ok((elapsed / launches).max(1))
}

/// In GB/s, to two decimals.
fn rate(cache: &WorkerCache, to: &Arc<cuda::Buffer>, from: &Arc<cuda::Buffer>) -> cuda::Result<f64> {
    let whole = copy_time(cache, &Transfer::new(Arc::clone(to), Arc::clone(from), COPY_BYTES))?;
    let fixed = copy_time(cache, &Transfer::new(Arc::clone(to), Arc::clone(from), TINY_COPY_BYTES))?;
    // On a busy machine the tiny copy can be the slower one.
    let moving = (whole - fixed).max(whole / 2.0);
    Ok((100.0 * COPY_BYTES as f64 / moving).ceil() / 100.0)
}

fn copy_time(cache: &WorkerCache, transfer: &Transfer) -> cuda::Result<f64> {
    let mut times = Vec::new();
    for _ in 0..TIMINGS {
        let start = os::now();
        // SAFETY: the copy has ended when the sync returns, and nothing reads its target.
        unsafe { cache.context.transfer(transfer, Some(&cache.stream))? };
        cache.context.sync_stream(&cache.stream)?;
        times.push((os::now() - start) as f64);
    }
    Ok(median(&mut times).expect("there are timings"))
}
