//! What a thread was doing between its calls. The tests share their cores, so they ask for a part of each time.

use crate::{Machine, lines::Lines};

/// The program's first line is line 3.
fn recorded(program: &str) -> Lines {
    let machine = Machine::new(&format!("import gc, queue, threading; item(){program}\nitem()"));
    machine.record("--trace t").exits(0);
    Lines::new(&machine.read("t"))
}

#[test]
fn a_thread_that_waits_is_told_from_the_one_that_feeds_it() {
    let lines = recorded(
        "
def feed():
    while time.thread_time() < 0.3: pass
    batches.put(1)
batches = queue.Queue(); threading.Thread(target=feed).start()
batches.get()
subprocess.check_output(['sleep', '0.3'])",
    );
    lines.assert_seen("running at train.py:4 in feed", 150.0);
    lines.assert_seen("waiting at train.py:7 | Queue.get", 200.0);
    lines.assert_seen("waiting at train.py:8 | subprocess.check_output", 200.0);
}

#[test]
fn wanting_python_s_lock_is_not_waiting() {
    let lines = recorded(
        "
def spin():
    while not is_done: pass
is_done = False; threading.Thread(target=spin).start()
for _ in range(100): cuda.cudaLaunchKernel(0, 1); time.sleep(1e-4)
is_done = True",
    );
    lines.assert_seen("gil at train.py:6", 200.0);
}

#[test]
fn collecting_garbage_is_not_the_line_s_own_work() {
    let lines = recorded(
        "
gc.disable(); cycles = [[] for _ in range(500000)]; end = time.thread_time() + 0.4
while time.thread_time() < end: gc.collect()",
    );
    lines.assert_seen("gc at train.py:4", 200.0);
    assert!(!lines.seen().contains_key("gc at train.py:3 | -"));
}

#[test]
fn writing_to_the_page_cache_is_io() {
    let lines = recorded(
        "
file = os.open('weights', os.O_CREAT | os.O_WRONLY); block = bytes(4 << 20); end = time.thread_time() + 0.4
while time.thread_time() < end: os.pwrite(file, block, 0)",
    );
    lines.assert_seen("io at train.py:4", 200.0);
}

#[test]
fn a_thread_with_no_core_is_preempted() {
    let lines = recorded(
        "
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
rival = subprocess.Popen(['sh', '-c', 'while :; do :; done']); end = time.thread_time() + 0.4
while time.thread_time() < end: pass
rival.kill()",
    );
    lines.assert_seen("preempted at train.py:5", 150.0);
    lines.assert_seen("running at train.py:5", 150.0);
}

#[test]
fn what_a_system_hides_is_said() {
    let machine = Machine::new("item()");
    let shim = "
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <errno.h>
        #include <string.h>
        long process_vm_readv() { errno = EPERM; return -1; }
        int open64(const char *path, int flags, int mode) {
            int (*real)(const char *, int, int) = dlsym(RTLD_NEXT, \"open64\");
            return real(strstr(path, \"/syscall\") ? \"\" : path, flags, mode);
        }";
    machine.write("sandbox.c", shim);
    assert!(
        machine
            .program("cc")
            .args(["-shared", "-fPIC", "sandbox.c", "-o", "sandbox.so"])
            .status()
            .unwrap()
            .success()
    );
    let mut command =
        machine.install(machine.command("record -- env LD_PRELOAD=./sandbox.so python3 train.py"));
    let said = machine.finish(&mut command).exits(0).out;
    crate::common::assert_has(
        &said,
        &["the program's lines are not known", "hides what a thread is blocked on"],
    );
}
