//! Whose code a call comes from: the user's line, and the library function that it had called.

use crate::{Machine, lines::Lines};

fn library(machine: &Machine, module: &str, source: &str) {
    machine.write(&format!("{}/{module}", Machine::PACKAGES), format!("from fake_cuda import *\n{source}"));
}

fn recorded(machine: &Machine) -> Lines {
    machine.record("--trace t").exits(0);
    Lines::new(&machine.read("t"))
}

#[test]
fn the_library_function_is_the_public_one_that_the_line_called() {
    let machine = Machine::new(
        "
from torch.serialization import save; from torch.nn import Conv; from torch.optim.optimizer import Adam
def train():
    Conv()()
    Adam().step()
    save()
train()
cuda.cudaDeviceSynchronize()
",
    );
    library(&machine, "torch/serialization.py", "def _write(): item()\ndef save(): _write()");
    let module = "
def no_grad(function):
    def decorate(*args): return function(*args)
    return decorate
class Conv:
    def _call_impl(self): self.forward()
    __call__ = _call_impl
    @no_grad
    def forward(self): self.propagate()
    def propagate(self): cuda.cudaLaunchKernel(0, 1)
";
    library(&machine, "torch/nn.py", module);
    let optimizer = "
def hook(function):
    def wrapper(self): function(self)
    return wrapper
class Adam:
    @hook
    def step(self): cuda.cudaLaunchKernel(0, 1)
";
    library(&machine, "torch/optim/optimizer.py", optimizer);
    recorded(&machine).assert_calls(&[
        "cudaLaunchKernel at train.py:4 in train | Conv.forward",
        "cudaLaunchKernel at train.py:5 in train | Optimizer.step",
        "cudaMemcpyAsync at train.py:6 in train | torch.save",
        "cudaDeviceSynchronize at train.py:8 | -",
    ]);
}

#[test]
fn inside_a_trainer_the_part_of_the_step_is_named() {
    let machine = Machine::new("from transformers import Trainer\nTrainer().train()");
    let trainer = "
from torch.utils.data.dataloader import _BaseDataLoaderIter
class Layer:
    def forward(self): cuda.cudaLaunchKernel(0, 1)
class Model:
    def forward(self): Layer().forward()
class Trainer:
    def training_step(self): Model().forward()
    def train(self): next(_BaseDataLoaderIter()); self.training_step(); cuda.cudaDeviceSynchronize()
";
    library(&machine, "transformers.py", trainer);
    library(
        &machine,
        "torch/utils/data/dataloader.py",
        "class _BaseDataLoaderIter:\n  def __next__(self): item()",
    );
    recorded(&machine).assert_calls(&[
        "cudaMemcpyAsync at train.py:3 | _BaseDataLoaderIter.__next__",
        "cudaLaunchKernel at train.py:3 | Model.forward",
        "cudaDeviceSynchronize at train.py:3 | Trainer.train",
    ]);
}

#[test]
fn generated_code_is_a_library_s() {
    let machine = Machine::new(
        "
import dataclasses, runpy
runpy.run_path('cache/gq/cgqh6m2u' + 'a' * 44 + '.py')['call']()
@dataclasses.dataclass
class Batch:
    loss: None = dataclasses.field(default_factory=item)
Batch()
",
    );
    let generated = "from fake_cuda import *\ndef call(): cuda.cudaLaunchKernel(0, 1)";
    machine.write(&format!("cache/gq/cgqh6m2u{}.py", "a".repeat(44)), generated);
    recorded(&machine).assert_calls(&[
        "cudaLaunchKernel at train.py:3 | -",
        "cudaMemcpyAsync at train.py:7 | fake_cuda.item",
    ]);

    let mut typed = machine.install(machine.command("record --trace t -- python3 -c"));
    machine.finish(typed.arg("from fake_cuda import *; cuda.cuInit(0)\nitem()")).exits(0);
    Lines::new(&machine.read("t")).assert_calls(&["cudaMemcpyAsync at <string>:2 | fake_cuda.item"]);
}

fn compile(machine: &Machine, compiler: &str, options: &str) {
    let mut command = machine.program(compiler);
    command.args(options.split(' ')).args(["-L.", "-Ldriver", "-l:libcuda.so.1", "-Wl,-rpath,$ORIGIN"]);
    assert!(command.status().unwrap().success());
}

#[test]
fn a_library_s_thread_works_for_the_line_that_caused_it_and_idles_for_nobody() {
    let machine = Machine::new(
        "
from torch.autograd import backward
for _ in range(3):
    backward()
    time.sleep(0.1)
cuda.cudaDeviceSynchronize()
",
    );
    let engine = "
        #include <pthread.h>
        #include <semaphore.h>
        int cudaLaunchKernel(int, int);
        static sem_t asked, done;
        static void *serve(void *_) { for (;;) { sem_wait(&asked); cudaLaunchKernel(0, 1); sem_post(&done); } }
        void run_backward(void) {
            static pthread_t thread;
            if (!thread) pthread_create(&thread, 0, serve, 0);
            sem_post(&asked); sem_wait(&done);
        }";
    machine.write("engine.c", engine);
    compile(&machine, "cc", "-shared -fPIC engine.c -o engine.so");
    library(
        &machine,
        "torch/autograd/__init__.py",
        "def backward(): ctypes.CDLL('./engine.so').run_backward()",
    );
    let lines = recorded(&machine);
    lines.assert_calls(&["cudaLaunchKernel at train.py:4 | torch.backward"]);
    lines.assert_seen("waiting at -", 200.0);
    assert!(lines.seen()["waiting at train.py:5 | -"] < 450.0, "{:?}", lines.seen());
}

const PROGRAM: &str = r#"#include "include/thrust/sort.h"
#include <unistd.h>
extern "C" int cuInit(int), cufftPlan2d(), custom_op(), cudaDeviceSynchronize();
static inline __attribute__((always_inline)) int filter() {
    return cufftPlan2d() + 1;
}
int main() {
    cuInit(0);
    int sum = filter();
    thrust::sort(sum);
    custom_op();
    usleep(200000);
    return cudaDeviceSynchronize();
}"#;

#[test]
fn native_code_gets_its_file_and_line_through_inlined_frames() {
    let machine = Machine::new("");
    let launch = "int cudaLaunchKernel(int, int);";
    machine.write("fft.c", format!("{launch} int usleep(int); int cufftXtPlan() {{ cudaLaunchKernel(0, 1); return usleep(200000) + 1; }}\nint cufftPlan2d() {{ return cufftXtPlan(); }}"));
    machine.write("ops.c", format!("{launch}\nint custom_op() {{ return cudaLaunchKernel(0, 1) + 1; }}"));
    let header = format!(
        r#"extern "C" {launch} namespace thrust {{ inline namespace THRUST_300_SM_900_NS {{
           template <class T> void merge(T) {{ cudaLaunchKernel(0, 1); }}
           template <class T> void sort(T keys) {{ merge(keys); }} }} }}"#
    );
    machine.write("include/thrust/sort.h", header);
    machine.write("solver.cc", PROGRAM);
    compile(&machine, "cc", "-O2 -s -shared -fPIC fft.c -o libcufft.so");
    compile(&machine, "cc", "-O2 -g -shared -fPIC ops.c -o libcustom_ops.so");
    compile(&machine, "c++", "-O2 -g solver.cc -o solver -lcufft -lcustom_ops");
    machine.finish(&mut machine.install(machine.command("record --trace t -- ./solver"))).exits(0);

    let lines = Lines::new(&machine.read("t"));
    lines.assert_calls(&[
        "cudaLaunchKernel at solver.cc:5 in filter | cufftPlan2d",
        "cudaLaunchKernel at solver.cc:10 in main | thrust::sort",
        "cudaLaunchKernel at ops.c:2 in custom_op | -",
    ]);
    lines.assert_seen("waiting at solver.cc:5 in filter | cufftPlan2d", 100.0);
    lines.assert_seen("waiting at solver.cc:12 in main", 100.0);
    assert!(!machine.read("t").contains(machine.path("").to_str().unwrap()), "a path can name a user");
}

#[test]
fn slow_queries_are_recorded_and_quick_ones_are_not() {
    let machine = Machine::new(
        "item()\ncuda.cudaMemGetInfo()\nfor attribute in range(10, 16): cuda.cudaDeviceGetAttribute(attribute)",
    );
    let lines = recorded(&machine);
    lines.assert_calls(&[
        "cudaMemGetInfo at train.py:3 | -",
        "cuDeviceGetAttribute(ClockRate) at train.py:4 | -",
    ]);
    assert_eq!(lines.of("call").len(), 4);
}

#[test]
fn a_rank_has_its_number_its_host_and_its_collectives() {
    let machine = Machine::new(
        "
communicator = payloads(b'NCCL communicator ID', 0, 18, 2**63 + 5)
attributes = words(2 | 48 << 16, 0, 0xDFBD0009 | 1 << 32, communicator, 1, ctypes.create_string_buffer(b'ncclAllReduce'))
for _ in range(2):
    nvtx(1, 8, attributes); cuda.cudaLaunchKernel(0, 1); nvtx(1, 11)
    cuda.cudaLaunchKernel(0, 1)
item()
",
    );
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let mut command = machine.recorder("--trace job/{host}.{rank}.trace");
    machine.finish(command.envs([("SLURM_PROCID", "0"), ("RANK", "3"), ("WORLD_SIZE", "8")])).exits(0);
    let lines = Lines::new(&machine.read(&format!("job/{}.3.trace", host.trim())));
    assert_eq!(lines.of("rank"), [["rank", "3", "8", host.trim()]]);
    assert_eq!(lines.numbers("collective", 2), [(1 << 63) + 5; 2]);
    assert_eq!(lines.numbers("collective", 3), [1, 2]);
    machine.record("--trace {rank}.trace").refuses("none of RANK");
}
