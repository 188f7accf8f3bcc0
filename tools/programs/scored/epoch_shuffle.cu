// A trainer shuffles its click log for each epoch, by sorting the rows' numbers under random keys and gathering the rows.
// It has nothing to fix: the generator and the workspace are kept, and nothing waits.
// Link with: -lcurand
#include <curand.h>
#include <thrust/execution_policy.h>
#include <thrust/gather.h>
#include <thrust/sequence.h>

#include <cub/device/device_radix_sort.cuh>

#include "steady.h"

const int ROWS = 1 << 25;

int main(int argc, char** argv) {
    is_fixed(argc, argv, "plain");
    int4 *clicks = device_zeros<int4>(ROWS), *shuffled = device_zeros<int4>(ROWS);
    unsigned *keys = device_zeros<unsigned>(ROWS), *sorted_keys = device_zeros<unsigned>(ROWS);
    int *numbers = device_zeros<int>(ROWS), *order = device_zeros<int>(ROWS);
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    auto policy = thrust::cuda::par_nosync.on(stream);
    thrust::sequence(policy, numbers, numbers + ROWS);
    curandGenerator_t generator;
    CHECK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
    CHECK(curandSetStream(generator, stream));
    size_t bytes = 0;
    CHECK(cub::DeviceRadixSort::SortPairs(nullptr, bytes, keys, sorted_keys, numbers, order, ROWS, 0, 32, stream));
    char* work = device_zeros<char>(bytes);
    time_steps([&] {
        CHECK(curandGenerate(generator, keys, ROWS));
        CHECK(cub::DeviceRadixSort::SortPairs(work, bytes, keys, sorted_keys, numbers, order, ROWS, 0, 32, stream));
        thrust::gather(policy, order, order + ROWS, clicks, shuffled);
    });
}
