// What the CUDA programs share: error checks, the form that was asked for, and the timed loop.
#pragma once
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(call)                                                               \
    do {                                                                          \
        if (int status = (int)(call)) {                                           \
            fprintf(stderr, "%s:%d: error %d\n", __FILE__, __LINE__, status);     \
            exit(1);                                                              \
        }                                                                         \
    } while (0)

inline bool is_fixed(int argc, char** argv, const char* fixed) {
    if (argc == 2 && !strcmp(argv[1], "plain")) return false;
    if (argc == 2 && !strcmp(argv[1], fixed)) return true;
    fprintf(stderr, "usage: %s plain|%s\n", argv[0], fixed);
    exit(2);
}

template <class T> T* device_zeros(size_t count) {
    T* data;
    CHECK(cudaMalloc(&data, count * sizeof(T)));
    CHECK(cudaMemset(data, 0, count * sizeof(T)));
    return data;
}

template <class T> T* to_device(const std::vector<T>& host) {
    T* data;
    CHECK(cudaMalloc(&data, host.size() * sizeof(T)));
    CHECK(cudaMemcpy(data, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
    return data;
}

// Prints a step's time in the median, the fastest and the slowest round.
template <class Step> void time_steps(Step step) {
    const int rounds = 5;
    const double round_us = 120e3;
    auto us_a_step = [&](int steps) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < steps; i++) step();
        CHECK(cudaDeviceSynchronize());
        return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / steps;
    };
    us_a_step(3);
    int steps = std::max(5, (int)(round_us / us_a_step(10)));
    std::vector<double> times;
    for (int round = 0; round < rounds; round++) times.push_back(us_a_step(steps));
    CHECK(cudaGetLastError());
    std::sort(times.begin(), times.end());
    printf("step_us %.2f %.2f %.2f\n", times[rounds / 2], times.front(), times.back());
}
