//! Simulating a plan and its serial control, analysing it and printing its table, at two sizes.

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};

/// Each round is ten operations over eight streams, of which some wait for room and some for the host.
fn experiment(operations: u64) -> String {
    format!(
        r#"
        title = "benchmark"
        streams.s.count = 8
        kernels.small = {{ kind = "busy_sleep", duration = "20us" }}
        kernels.large = {{ kind = "occupancy", duration = "30us", threads = 1024, blocks = "wave" }}
        steps = [{{ repeat = {}, as = "i", steps = [
          {{ copy = "h2d", size = "64KiB", stream = "s{{i % 8}}" }},
          {{ repeat = 5, steps = [{{ launch = "small", stream = "s{{i % 8}}" }}] }},
          {{ launch = "large", stream = "s{{i % 8}}" }},
          {{ record = "e", stream = "s{{i % 8}}" }},
          {{ wait = "e", stream = "s{{(i + 4) % 8}}" }},
          {{ copy = "d2h", size = "4KiB", host = "{{i % 50 == 0 ? 'pageable' : 'pinned'}}", stream = "s{{i % 8}}" }},
        ] }}]
        "#,
        operations / 10
    )
}

fn predict(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("predict");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for operations in [100_000, 1_000_000] {
        let text = experiment(operations);
        group.throughput(Throughput::Elements(operations));
        let measure = |predict: &mut dyn FnMut() -> String| {
            group.bench_function(BenchmarkId::from_parameter(operations), |bencher| {
                bencher.iter(&mut *predict)
            });
        };
        concbench::unstable::with_plan(&text, usize::MAX, measure).expect("the experiment is valid");
    }
    group.finish();
}

criterion_group!(benches, predict);
criterion_main!(benches);
