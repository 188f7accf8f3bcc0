// A CT scanner back-projects its volume slab by slab, and downloads each slab to pinned memory on the stream that computes.
// `overlap` downloads on a second stream, while the next slab is computed.
#include <cmath>

#include "steady.h"

const int SIDE = 512, SLICES = 16, SLABS = 10, VIEWS = 150, DETECTORS = 768;
const size_t SLAB = SIDE * SIDE * SLICES, SINOGRAMS = SLICES * VIEWS * DETECTORS;

__constant__ float2 directions[VIEWS];

// The detector is wider than the slice's diagonal, so every ray lands on it.
__global__ void back_project(const float* __restrict__ sinograms, float* slab) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    const float* row = sinograms + blockIdx.z * VIEWS * DETECTORS;
    float across = x - SIDE / 2, down = y - SIDE / 2, sum = 0;
    for (int view = 0; view < VIEWS; view++, row += DETECTORS) {
        float position = across * directions[view].x + down * directions[view].y + DETECTORS / 2;
        int left = (int)position;
        sum += row[left] + (position - left) * (row[left + 1] - row[left]);
    }
    slab[(blockIdx.z * SIDE + y) * SIDE + x] = sum / VIEWS;
}

int main(int argc, char** argv) {
    bool overlap = is_fixed(argc, argv, "overlap");
    float2 angles[VIEWS];
    for (int view = 0; view < VIEWS; view++) angles[view] = {cosf(3.14159265f * view / VIEWS), sinf(3.14159265f * view / VIEWS)};
    CHECK(cudaMemcpyToSymbol(directions, angles, sizeof angles));
    float *sinograms = device_zeros<float>(SLABS * SINOGRAMS), *volume = device_zeros<float>(SLABS * SLAB), *result;
    CHECK(cudaMallocHost(&result, SLABS * SLAB * sizeof(float)));
    cudaStream_t compute, download;
    CHECK(cudaStreamCreate(&compute));
    download = compute;
    if (overlap) CHECK(cudaStreamCreate(&download));
    cudaEvent_t ready;
    CHECK(cudaEventCreateWithFlags(&ready, cudaEventDisableTiming));
    time_steps([&] {
        for (int slab = 0; slab < SLABS; slab++) {
            float* voxels = volume + slab * SLAB;
            back_project<<<dim3(SIDE / 16, SIDE / 16, SLICES), dim3(16, 16), 0, compute>>>(sinograms + slab * SINOGRAMS, voxels);
            if (overlap) {
                CHECK(cudaEventRecord(ready, compute));
                CHECK(cudaStreamWaitEvent(download, ready));
            }
            CHECK(cudaMemcpyAsync(result + slab * SLAB, voxels, SLAB * sizeof(float), cudaMemcpyDeviceToHost, download));
        }
        CHECK(cudaStreamSynchronize(download));
    });
}
