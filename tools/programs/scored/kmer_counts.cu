// Counts the 21-mers of packed DNA by sorting them and measuring the runs, with CUB. There is nothing to fix: the kernels
// fill the GPU, the workspace is kept, and the host never waits.
#include <cstdint>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <random>

#include "steady.h"

const int K = 21, KMERS = 1 << 25, WORDS = KMERS / 32 + 1, CHUNKS = 2;

// A word holds 32 bases of two bits each.
__global__ void extract(const uint64_t* packed, uint64_t* kmers) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, shift = 2 * (i % 32);
    uint64_t bits = packed[i / 32] >> shift;
    if (shift) bits |= packed[i / 32 + 1] << (64 - shift);
    kmers[i] = bits & ((1ull << 2 * K) - 1);
}

int main(int argc, char** argv) {
    is_fixed(argc, argv, "plain");
    std::mt19937_64 random(1);
    std::vector<uint64_t> bases(CHUNKS * WORDS);
    for (auto& word : bases) word = random();
    uint64_t* packed = to_device(bases);
    uint64_t *kmers = device_zeros<uint64_t>(KMERS), *sorted = device_zeros<uint64_t>(KMERS);
    uint64_t* distinct = device_zeros<uint64_t>(KMERS);
    int *counts = device_zeros<int>(KMERS), *runs = device_zeros<int>(1);
    size_t sort_bytes = 0, count_bytes = 0;
    CHECK(cub::DeviceRadixSort::SortKeys(nullptr, sort_bytes, kmers, sorted, KMERS, 0, 2 * K));
    CHECK(cub::DeviceRunLengthEncode::Encode(nullptr, count_bytes, sorted, distinct, counts, runs, KMERS));
    char* workspace = device_zeros<char>(std::max(sort_bytes, count_bytes));
    int chunk = 0, found;
    time_steps([&] {
        extract<<<KMERS / 256, 256>>>(packed + chunk++ % CHUNKS * WORDS, kmers);
        CHECK(cub::DeviceRadixSort::SortKeys(workspace, sort_bytes, kmers, sorted, KMERS, 0, 2 * K));
        CHECK(cub::DeviceRunLengthEncode::Encode(workspace, count_bytes, sorted, distinct, counts, runs, KMERS));
    });
    CHECK(cudaMemcpy(&found, runs, sizeof(int), cudaMemcpyDeviceToHost));
    printf("the last chunk has %d distinct k-mers\n", found);
}
