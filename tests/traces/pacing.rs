//! Programs whose pace is set by something that their CUDA calls do not show.

use serde_json::{Value, json};

use crate::{
    common::{Sandbox, assert_has},
    made_up::{call, file, kernel, printed, range, reports},
};

const WORKERS: &str = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__";

/// Writes one thread's calls in order, on the default stream. Times are in microseconds.
#[derive(Default)]
struct Program {
    events: Vec<Value>,
    now: i64,
    gpu_free_at: i64,
    calls: u32,
}

impl Program {
    fn call(&mut self, name: &str, length: i64) {
        self.calls += 1;
        self.events.push(call(1, name, self.calls, self.now, length));
        self.now += length;
    }

    fn launch(&mut self, length: i64) -> &mut Value {
        self.call("cudaLaunchKernel", 5);
        let start = self.now.max(self.gpu_free_at) + 1;
        self.gpu_free_at = start + length;
        self.events.push(kernel(0, 7, self.calls, start, length));
        self.events.last_mut().unwrap()
    }

    fn sync(&mut self) {
        self.call("cudaStreamSynchronize", (self.gpu_free_at - self.now).max(0) + 5);
    }

    fn work(&mut self, name: &str, length: i64) {
        self.events.push(range(name, self.now + 1, length - 2));
        self.now += length;
    }

    fn trace(self) -> String {
        file(self.events)
    }
}

fn gain(trace: &str, fix: &str) -> Option<f64> {
    reports(trace)[0]["fixes"].as_array().unwrap().iter().find(|one| one["name"] == fix)?["gain"].as_f64()
}

#[track_caller]
fn assert_gain(trace: &str, fix: &str, expected: f64) {
    let found = gain(trace, fix).unwrap();
    assert!((found / expected - 1.0).abs() < 0.1, "{fix} gains {found}, not about {expected}");
}

/// Each step has 800 µs in the range `name`, and then twelve launches that take 40 µs each.
fn small_model(name: &str) -> String {
    let mut program = Program::default();
    for _ in 0..50 {
        program.work(name, 800);
        for _ in 0..12 {
            program.now += 35;
            program.launch(20);
        }
    }
    program.trace()
}

#[test]
fn no_graph_takes_away_a_short_stretch_of_the_program_s_own_code() {
    let trace = small_model("tokenize");
    assert_gain(&trace, "host_work", 1280.0 / 480.0);
    assert!(gain(&trace, "graph").unwrap() < 1280.0 / 800.0);
    assert_eq!(gain(&small_model("Optimizer.zero_grad#SGD.zero_grad"), "host_work"), None);

    let sandbox = Sandbox::new();
    sandbox.write("t", trace);
    sandbox.run("analyze t --draft d.toml").exits(0);
    let rows = sandbox.rows("run d.toml --backend model");
    let moved = rows.iter().find(|row| row["variant"] == "host_work").unwrap();
    assert!(moved["vs_first"].parse::<f64>().unwrap() > 2.0, "{moved:?}");
}

#[test]
fn own_code_before_every_launch_is_not_the_usual_gap() {
    let mut program = Program::default();
    for _ in 0..100 {
        program.work("augment", 800);
        program.launch(100);
    }
    assert_gain(&program.trace(), "host_work", 805.0 / 101.0);
}

/// Each step has 5 ms in the range `name`, and then waits for a kernel of 5 ms.
fn training(name: &str) -> String {
    let mut program = Program::default();
    for step in 0..20 {
        let start = program.now;
        program.work(name, 5000);
        program.launch(5000);
        program.sync();
        program.events.push(range(&format!("ProfilerStep#{step}"), start, program.now - start));
    }
    program.trace()
}

#[test]
fn time_saved_before_a_wait_for_a_loader_s_workers_gains_nothing() {
    assert_gain(&training("collate"), "no_sync", 1.95);

    let trace = training(WORKERS);
    assert_gain(&trace, "no_sync", 1.0);
    assert_gain(&trace, "host_work", 1.95);
    assert_has(&printed(trace, ""), &["The DataLoader has workers", "about 2× as many"]);
}

#[test]
fn a_range_that_outlasts_its_span_says_what_the_gains_leave_out() {
    let trace = training("collate");
    assert_has(&printed(&trace, "--range ProfilerStep#3"), &["idle for 5.01 ms of the range's 10.0 ms"]);
    assert!(!printed(&trace, "").contains("of the range's"));
}

#[test]
fn a_consumer_s_wait_is_put_down_to_its_producer() {
    let mut producer = Program { calls: 10_000, ..Program::default() };
    let mut consumer = Program::default();
    for _ in 0..20 {
        producer.work("decode", 10_000);
        producer.launch(10)["args"]["stream"] = json!(13);
        consumer.now = producer.now + 50;
        for _ in 0..20 {
            consumer.launch(100);
        }
        consumer.sync();
    }
    for event in producer.events.iter_mut().filter(|event| event["cat"] != "kernel") {
        event["tid"] = json!(2);
    }

    let trace = file([producer.events, consumer.events].concat());
    assert_gain(&trace, "no_sync", 1.0);
    assert_gain(&trace, "host_work", 192.0 / 40.6);
    assert_has(&printed(trace, ""), &["decode (host code, 19 times"]);
}

#[test]
fn gains_beside_collectives_are_said_to_depend_on_the_other_ranks() {
    let mut program = Program::default();
    program.launch(5000);
    program.launch(5000)["name"] = json!("ncclDevKernel_AllReduce_Sum_f32_RING_LL");
    assert_has(&printed(program.trace(), ""), &["50% collectives", "only one rank of a job"]);
}

#[test]
fn small_grids_in_one_stream_are_not_said_to_have_nothing_to_gain() {
    let on_132_sms = |blocks: u32| {
        let mut program = Program::default();
        for _ in 0..3 {
            program.launch(3000)["args"]["grid"] = json!([blocks, 1, 1]);
        }
        let gpu = json!({"id": 0, "name": "A GPU", "computeMajor": 9, "computeMinor": 0, "numSms": 132,
                         "maxThreadsPerMultiprocessor": 2048, "regsPerMultiprocessor": 65536,
                         "sharedMemPerMultiprocessor": 233472, "sharedMemPerBlockOptin": 232448});
        printed(json!({ "deviceProperties": [gpu], "traceEvents": program.events }).to_string(), "")
    };
    assert_has(&on_132_sms(4), &["Hint, larger_grid"]);
    let full = on_132_sms(2000);
    assert!(full.contains("most of all k") && !full.contains("Hint"), "{full}");
}

#[test]
fn a_wait_that_no_fix_applies_to_has_an_unknown_gain() {
    let mut program = Program::default();
    for _ in 0..10 {
        program.call("cudaMalloc", 900);
        program.launch(200);
    }
    assert_has(&printed(program.trace(), ""), &["cannot be predicted", "gain Not known"]);
}

#[test]
fn a_sync_for_a_result_s_size_gets_advice_on_shapes() {
    let mut program = Program::default();
    for _ in 0..10 {
        program.launch(2000);
        let start = program.now;
        program.sync();
        program.events.push(range("aten::nonzero", start, program.now - start));
        program.work("labels", 2000);
    }
    assert_has(&printed(program.trace(), ""), &["torch.where"]);
}

#[test]
fn a_comparison_repeats_each_trace_s_warnings() {
    let sandbox = Sandbox::new();
    sandbox.write("whole", training("collate"));
    sandbox.write("damaged", training("collate").replacen(r#""name":"k""#, r#""name":"k"k""#, 1));
    sandbox.run("compare whole damaged").exits(0).says("warning: damaged: left out 1 damaged event");
    sandbox.run("show whole").refuses("`concbench analyze` reads");
}

/// 40 steps, each with a load of 20 ms and then ten launches, which are `gap(step)` µs apart.
fn launches_after_loads(gap: fn(u32) -> i64) -> String {
    let mut program = Program::default();
    for step in 0..40 {
        program.work("load", 20_000);
        for _ in 0..10 {
            program.launch(2);
            program.now += gap(step);
        }
    }
    program.trace()
}

#[test]
fn one_quick_step_does_not_set_the_pace_that_moving_host_work_promises() {
    let cold = gain(&launches_after_loads(|_| 95), "host_work").unwrap();
    let warm = gain(&launches_after_loads(|_| 45), "host_work").unwrap();
    assert!(warm > 1.5 * cold, "{warm} and {cold}");
    assert_gain(&launches_after_loads(|step| if step == 20 { 45 } else { 95 }), "host_work", cold);
    assert_gain(&launches_after_loads(|step| if step % 4 == 0 { 45 } else { 95 }), "host_work", warm);
}
