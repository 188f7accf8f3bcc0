// What the programs share: error checks, a work kernel, and the timed loop. `./NAME plain` runs one as it was
// first written, and another word runs it with a fix.
#pragma once
#include <cuda_runtime.h>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#define CK(x) do { int e_ = (int)(x); if (e_) { fprintf(stderr, "%s:%d error %d\n", __FILE__, __LINE__, e_); exit(1); } } while (0)

inline double now_ms() {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

__global__ void relax(float* x, int n, int iters, float a) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float v = x[i];
    for (int k = 0; k < iters; k++) v = v * a + 0.25f;
    x[i] = v;
}

inline float* device_floats(size_t n) {
    float* p;
    CK(cudaMalloc(&p, n * 4));
    CK(cudaMemset(p, 0, n * 4));
    return p;
}

inline cudaStream_t new_stream() {
    cudaStream_t s;
    CK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
    return s;
}

// Prints a step's mean time, after a round that warms up. It waits for a line before and after, so that many
// processes can start together and then take turns.
template <class F> void timed(char**, int steps, F step) {
    const int ROUNDS = 12;
    CK(cudaDeviceSynchronize());
    fprintf(stderr, "ready\n");
    getchar();
    double start = 0;
    for (int round = 0; round <= ROUNDS; round++) {
        for (int i = 0; i < steps; i++) step(i);
        CK(cudaDeviceSynchronize());
        if (round == 0) start = now_ms();
    }
    CK(cudaGetLastError());
    fprintf(stderr, "step_ms %.5f\n", (now_ms() - start) / (ROUNDS * steps));
    getchar();
}
