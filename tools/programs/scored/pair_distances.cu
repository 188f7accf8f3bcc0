// The radial distribution function of a liquid is counted with one block for each of a trajectory's six frames.
// `split` shares each frame among 128 blocks.
#include <random>

#include "steady.h"

const int FRAMES = 6, ATOMS = 4096, BINS = 512;
const float BOX = 17, CUTOFF = BOX / 2;

__device__ float nearest_image(float offset) { return offset - BOX * rintf(offset * (1 / BOX)); }

__global__ void count_pairs(const float4* trajectory, unsigned long long* histogram) {
    __shared__ unsigned counts[BINS];
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
    const float4* atoms = trajectory + blockIdx.x * ATOMS;
    for (int i = blockIdx.y; i < ATOMS; i += gridDim.y) {
        float4 a = atoms[i];
        for (int j = i + 1 + threadIdx.x; j < ATOMS; j += blockDim.x) {
            float4 b = atoms[j];
            float dx = nearest_image(a.x - b.x), dy = nearest_image(a.y - b.y), dz = nearest_image(a.z - b.z);
            int bin = (int)(sqrtf(dx * dx + dy * dy + dz * dz) * (BINS / CUTOFF));
            if (bin < BINS) atomicAdd(counts + bin, 1u);
        }
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) atomicAdd(histogram + bin, (unsigned long long)counts[bin]);
}

int main(int argc, char** argv) {
    bool split = is_fixed(argc, argv, "split");
    std::mt19937 random(1);
    std::uniform_real_distribution<float> place(0, BOX);
    std::vector<float4> positions(FRAMES * ATOMS);
    for (auto& atom : positions) atom = make_float4(place(random), place(random), place(random), 0);
    float4* trajectory = to_device(positions);
    auto* histogram = device_zeros<unsigned long long>(BINS);
    std::vector<unsigned long long> pairs(BINS);
    time_steps([&] {
        CHECK(cudaMemsetAsync(histogram, 0, BINS * sizeof *histogram));
        count_pairs<<<dim3(FRAMES, split ? 128 : 1), 512>>>(trajectory, histogram);
        CHECK(cudaMemcpy(pairs.data(), histogram, BINS * sizeof *histogram, cudaMemcpyDeviceToHost));
    });
    printf("%llu pairs are in the last bin\n", pairs.back());
}
