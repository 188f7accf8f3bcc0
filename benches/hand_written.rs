//! A hand-written launch loop through `cust`, against which concbench's own loop is measured. It
//! also shows how to use a catalogue kernel from your own code. It needs a GPU.
//!
//! `CONCBENCH` names the binary if the benchmark is run away from where it was built.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use criterion::{Criterion, criterion_group, criterion_main};
use cust::{error::CudaResult, memory::DeviceCopy, prelude::*};

const KERNELS: usize = 1000;
/// With kernels this short, the host sets the pace.
const SHORT: Duration = Duration::from_micros(1);
const LONG: Duration = Duration::from_micros(5);
const TRIALS: usize = 15;
const ROUNDS: usize = 7;

/// The one parameter of every catalogue kernel; `kernels/stamps.ptx` describes it.
#[repr(C)]
#[derive(Clone, Copy)]
struct Arguments {
    record: u64,
    log: u64,
    blocks: u64,
    deadline: u64,
    work: u64,
    data: u64,
    extra: u64,
}

// SAFETY: it is plain numbers.
unsafe impl DeviceCopy for Arguments {}

fn concbench(arguments: &str) -> String {
    let binary = std::env::var("CONCBENCH").unwrap_or_else(|_| env!("CARGO_BIN_EXE_concbench").to_owned());
    let output = Command::new(binary).args(arguments.split(' ')).output().expect("concbench runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("it prints text")
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Launches kernels of `length` into one stream. Gives the host's time for all the launches, and
/// the median gap between kernels in microseconds.
fn launch_all(module: &Module, stream: &Stream, length: Duration) -> CudaResult<(Duration, f64)> {
    let function = module.get_function("busy_sleep")?;
    let records = DeviceBuffer::from_slice(&vec![0u64; 8 * KERNELS])?;
    let log = DeviceBuffer::from_slice(&vec![0u64; 2 + 2 * 4096])?;
    let began = Instant::now();
    for index in 0..KERNELS {
        let arguments = Arguments {
            record: records.as_device_ptr().as_raw() + 64 * index as u64,
            log: log.as_device_ptr().as_raw(),
            blocks: 0,
            deadline: 1_000_000_000,
            work: length.as_nanos() as u64,
            data: 0,
            extra: 0,
        };
        // SAFETY: the kernel takes one `Arguments`, and its buffers outlive the sync below.
        unsafe { launch!(function<<<1, 32, 0, stream>>>(arguments))? };
    }
    let host = began.elapsed();
    stream.synchronize()?;
    let words = records.as_host_vec()?;
    // A record holds the complement of its start, and then its end.
    let gaps = (1..KERNELS).map(|index| (!words[8 * index] - words[8 * index - 7]) as f64 / 1e3);
    Ok((host, median(gaps.collect())))
}

/// A column of concbench's result for the same loop.
fn measured(length: Duration, column: &str) -> f64 {
    let csv = concbench(&format!(
        "run launch_gaps --backend gpu --set kernels={KERNELS} --set length={}ns --trials {TRIALS} --format csv",
        length.as_nanos()
    ));
    let mut rows = csv::Reader::from_reader(csv.as_bytes())
        .into_deserialize::<std::collections::HashMap<String, String>>()
        .flatten();
    rows.find(|row| row["variant"] == "one_stream").expect("the variant ran")[column]
        .parse()
        .expect("it is a number")
}

fn hand_written(criterion: &mut Criterion) {
    let _context = cust::quick_init().expect("there is a GPU");
    let module = Module::from_ptx(concbench("kernel busy_sleep"), &[]).expect("the kernel loads");
    let stream = Stream::new(StreamFlags::DEFAULT, None).expect("a stream can be made");
    let run = |length| launch_all(&module, &stream, length).expect("the kernels run");
    criterion.bench_function("launch", |bencher| {
        bencher.iter_custom(|n| (0..n).map(|_| run(SHORT).0 / KERNELS as u32).sum())
    });

    // The host's speed wanders, so the two take turns. With short kernels, the span over the number
    // of kernels is the cost of a launch with all that concbench adds.
    let mut costs = Vec::new();
    let mut gaps = Vec::new();
    for _ in 0..ROUNDS {
        let host_us = median((0..TRIALS).map(|_| run(SHORT).0.as_secs_f64() * 1e6).collect());
        costs.push(Pair {
            by_hand: host_us / KERNELS as f64,
            by_tool: measured(SHORT, "span_us") / KERNELS as f64,
        });

        let gap_us = median((0..TRIALS).map(|_| run(LONG).1).collect());
        gaps.push(Pair { by_hand: gap_us, by_tool: measured(LONG, "gap_us") });
    }
    print_comparison("host cost of a launch", &costs);
    print_comparison("gap between 5 µs kernels", &gaps);
}

/// One round's figures, in microseconds.
struct Pair {
    by_hand: f64,
    by_tool: f64,
}

fn print_comparison(name: &str, pairs: &[Pair]) {
    let by_hand = median(pairs.iter().map(|pair| pair.by_hand).collect());
    let by_tool = median(pairs.iter().map(|pair| pair.by_tool).collect());
    let ratio = median(pairs.iter().map(|pair| pair.by_tool / pair.by_hand).collect());
    println!("{name}: {by_hand:.2} µs by hand, {by_tool:.2} µs in concbench, median ratio {ratio:.3}");
}

criterion_group!(benches, hand_written);
criterion_main!(benches);
