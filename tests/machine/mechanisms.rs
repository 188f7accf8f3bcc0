//! Settings, launch options, relaunched graphs, locks and arrivals, as the driver sees them.

use crate::{Machine, common::number};

fn with_steps(steps: &str, rest: &str) -> Machine {
    Machine::new(&format!(
        "title = 't'\nsteps = [{steps}]\nstreams.s = {{}}\n\
         kernels.k = {{ kind = 'busy_sleep', duration = '7us' }}\n{rest}"
    ))
}

fn count(machine: &Machine, call: &str) -> usize {
    machine.calls().iter().filter(|logged| logged.starts_with(call)).count()
}

#[test]
fn settings_last_for_one_trial() {
    let machine = with_steps(
        "{ release_threshold = 'max' }, { sync_mode = 'blocking' }, { set_attribute = 'k' },
         { launch = 'k', cooperative = true }",
        "",
    );
    machine.run("run e.toml --trials 2").exits(0);
    let trials = count(&machine, "cuLaunchKernelEx cooperative");
    assert!(trials >= 2);
    for call in [
        &format!("threshold={}", u64::MAX),
        "cuDevicePrimaryCtxSetFlags_v2 flags=4",
        "cuFuncSetAttribute number=8 value=49152",
        "cuDevicePrimaryCtxSetFlags_v2 flags=0",
        "threshold=0",
        "cuMemPoolTrimTo",
    ] {
        assert_eq!(count(&machine, call), trials, "{call}");
    }
}

#[test]
fn a_graph_in_a_loop_is_built_once_and_each_launch_has_its_own_times() {
    let machine = with_steps(
        "{ repeat = 6, as = 'i', steps = [
            { graph = 's', node_priority = false, steps = [{ launch = 'k' }, { launch = 'varying' }] },
            { sync = 's' }, { host_work = '2ms' }] }",
        "kernels.varying = { kind = 'busy_sleep', duration = 'i < 4 ? 5us : 6us' }",
    );
    let row = machine.rows("run e.toml --trials 2").remove(0);
    assert_eq!(count(&machine, "cuGraphInstantiateWithFlags flags=0"), 2);
    assert_eq!(row["kernels"], "12");
    assert_eq!(number(&row, "busy_us"), 74.0);
    assert!(number(&row, "span_us") > 10_000.0);
}

#[test]
fn a_graph_that_is_rebuilt_runs_each_launch_s_own_arguments() {
    // The warm-up and two trials have three launches each.
    for (build, instantiations, updates) in [("instantiate", 9, 0), ("update", 1, 9)] {
        let machine = with_steps(
            &format!(
                "{{ repeat = 3, as = 'i', steps = [
                    {{ graph = 's', build = '{build}', node_priority = false, steps = [{{ launch = 'varying' }}] }},
                    {{ sync = 's' }}] }}"
            ),
            "kernels.varying = { kind = 'busy_sleep', duration = '5us + i * 1us' }",
        );
        let row = machine.rows("run e.toml --trials 2").remove(0);
        assert_eq!(number(&row, "busy_us"), 18.0, "{build}");
        assert_eq!(count(&machine, "cuGraphInstantiateWithFlags flags=0"), instantiations);
        assert_eq!(count(&machine, "cuGraphExecUpdate"), updates);
    }
}

#[test]
fn a_graph_whose_steps_change_cannot_be_updated() {
    let machine = with_steps(
        "{ repeat = 2, as = 'i', steps = [
            { graph = 's', build = 'update', steps = [{ repeat = 'i + 1', steps = [{ launch = 'k' }] }] }] }",
        "",
    );
    machine.run("run e.toml").refuses("cannot be updated");
}

#[test]
fn a_later_experiment_s_worker_has_started_before_the_first_trial() {
    let machine = with_steps("{ launch = 'k', cooperative = true }", "");
    machine.run("run e.toml launch_blocking --trials 1").exits(0);
    let calls = machine.calls();
    let first_trial = calls.iter().position(|call| call.starts_with("cuLaunchKernelEx cooperative")).unwrap();
    let starts = |calls: &[String]| calls.iter().filter(|call| call.starts_with("cuInit")).count();
    assert_eq!((starts(&calls[..first_trial]), starts(&calls)), (2, 2));
}

#[test]
fn a_lock_admits_one_thread_at_a_time() {
    let machine = with_steps(
        "{ threads = 3, steps = [{ lock = 'a', steps = [{ launch = 'k' }, { host_work = '20ms' }] }] }",
        "",
    );
    assert!(number(&machine.rows("run e.toml --trials 1")[0], "span_us") >= 40_000.0);
}

#[test]
fn jobs_wait_for_their_arrival_and_queue_behind_each_other() {
    let machine = with_steps(
        "{ repeat = 3, steps = [{ job = 1, rate = 'rate', steps = [{ host_work = '10ms' }, { launch = 'k' }] }] }",
        "sweep.rate = [10, 1000]",
    );
    let rows = machine.rows("run e.toml --trials 1");
    assert!(number(&rows[0], "jobs_per_s") < 20.0);
    assert!(number(&rows[1], "job_median_us") >= 19_000.0);
}

#[test]
fn each_mps_client_starts_with_its_own_percentage() {
    let machine = with_steps(
        "{ processes = 2, as = 'p', threads_percent = '10 + 60 * p', steps = [{ launch = 'k' }] }",
        "variants = [{ name = 'a', mps = true }]",
    );
    machine.run("run e.toml --trials 1").exits(0);
    assert_eq!(
        [count(&machine, "percent=10"), count(&machine, "percent=70"), count(&machine, "percent=")],
        [1, 1, 2]
    );
}
