#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define CHECK(call) \
    if (cudaError_t e = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(e)), exit(1)

// Kernels stamp their own start and end: events around them would change what overlaps.
using Ns = unsigned long long;
struct Stamp { Ns not_start, end; } *stamps;
struct Op { int stream; bool is_kernel; cudaEvent_t edge[2]; };
std::vector<Op> ops;
std::atomic<int> issued;

Stamp *stamp(int stream, bool is_kernel = true) {
    int n = issued++;
    ops[n].stream = stream, ops[n].is_kernel = is_kernel;
    return stamps + n;
}

__device__ Ns now() { Ns t; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t)); return t; }

__device__ Ns wait_until(Ns end) {
    Ns t;
    while ((t = now()) < end) if (t + 8000 < end) __nanosleep(500);
    return t;
}

// Each block stays on its SM for `ns`.
__global__ void __launch_bounds__(1024) hold(Stamp *stamp, Ns ns) {
    if (threadIdx.x == 0) {
        Ns start = now(), end = wait_until(start + ns);
        atomicMax(&stamp->not_start, ~start), atomicMax(&stamp->end, end);
    }
    __syncthreads();
}
// @chained

// The same, as a link in a chain of programmatic dependent launches.
template <bool waits, bool triggers>
__global__ void __launch_bounds__(1024) chained(Stamp *stamp, Ns ns) {
    if (waits) asm volatile("griddepcontrol.wait;" ::: "memory");
    if (triggers) asm volatile("griddepcontrol.launch_dependents;");
    if (threadIdx.x == 0) {
        Ns start = now(), end = wait_until(start + ns);
        atomicMax(&stamp->not_start, ~start), atomicMax(&stamp->end, end);
    }
    __syncthreads();
}
// @launch_dependent

void launch_dependent(void (*kernel)(Stamp *, Ns), cudaLaunchConfig_t config, Stamp *stamp, Ns ns) {
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    config.attrs = &early, config.numAttrs = 1;
    CHECK(cudaLaunchKernelEx(&config, kernel, stamp, ns));
}
// @take_items

// Blocks take items of `ns` each from one counter, until none is left.
__global__ void __launch_bounds__(1024) take_items(Stamp *stamp, Ns ns, Ns *counter, Ns items) {
    if (threadIdx.x == 0) {
        Ns start = now(), t = start;
        while (atomicAdd(counter, 1) < items) t = wait_until(t + ns);
        atomicMax(&stamp->not_start, ~start), atomicMax(&stamp->end, now());
    }
    __syncthreads();
}
// @TIMED

// A copy or a memset is timed by events.
unsigned record_flags = cudaEventRecordDefault;
#define TIMED(stream, call) { \
    Op &op = ops[stamp(stream, false) - stamps]; \
    CHECK(cudaEventRecordWithFlags(op.edge[0], s[stream], record_flags)); \
    CHECK(call); \
    CHECK(cudaEventRecordWithFlags(op.edge[1], s[stream], record_flags)); }
// @host_work

void host_work(long ns) {
    auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(ns);
    while (std::chrono::steady_clock::now() < end) {}
}
