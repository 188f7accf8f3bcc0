// CUB counts the points in each voxel of a lidar sweep, in buffers that each sweep allocates and frees. `workspace` keeps them.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <random>

#include "steady.h"

const int POINTS = 2000000;

__global__ void voxel_keys(const float3* points, float shift, unsigned* keys) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= POINTS) return;
    float3 p = points[i];
    keys[i] = (unsigned)((p.x + shift) * 5) << 20 | (unsigned)(p.y * 5) << 10 | (unsigned)(p.z * 5);
}

struct Workspace {
    unsigned *keys, *sorted;
    char* scratch;
    size_t scratch_bytes;

    void allocate() {
        CHECK(cudaMalloc(&keys, POINTS * sizeof(unsigned)));
        CHECK(cudaMalloc(&sorted, POINTS * sizeof(unsigned)));
        CHECK(cudaMalloc(&scratch, scratch_bytes));
    }

    void release() {
        CHECK(cudaFree(keys));
        CHECK(cudaFree(sorted));
        CHECK(cudaFree(scratch));
    }
};

int main(int argc, char** argv) {
    bool kept = is_fixed(argc, argv, "workspace");
    std::mt19937 random(1);
    std::uniform_real_distribution<float> metres(0, 100);
    std::vector<float3> sweep(POINTS);
    for (float3& point : sweep) point = {metres(random), metres(random), metres(random) / 25};
    float3* points = to_device(sweep);
    unsigned* voxels = device_zeros<unsigned>(POINTS);
    int* counts = device_zeros<int>(POINTS);
    int* occupied = device_zeros<int>(1);

    Workspace work = {};
    size_t sort_bytes, encode_bytes;
    CHECK(cub::DeviceRadixSort::SortKeys(nullptr, sort_bytes, work.keys, work.sorted, POINTS));
    CHECK(cub::DeviceRunLengthEncode::Encode(nullptr, encode_bytes, work.sorted, voxels, counts, occupied, POINTS));
    work.scratch_bytes = std::max(sort_bytes, encode_bytes);
    if (kept) work.allocate();
    int frame = 0;
    time_steps([&] {
        if (!kept) work.allocate();
        voxel_keys<<<(POINTS + 255) / 256, 256>>>(points, 0.1f * (frame++ % 100), work.keys);
        CHECK(cub::DeviceRadixSort::SortKeys(work.scratch, sort_bytes, work.keys, work.sorted, POINTS));
        CHECK(cub::DeviceRunLengthEncode::Encode(work.scratch, encode_bytes, work.sorted, voxels, counts, occupied, POINTS));
        if (!kept) work.release();
    });
}
