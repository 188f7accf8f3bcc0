// Eight small, independent populations of Izhikevich neurons are integrated one after another. `streams` gives each a stream.
#include "steady.h"

const int POPULATIONS = 8, TICKS = 5000;
const int SIZES[POPULATIONS] = {2048, 1024, 1536, 512, 2048, 768, 1024, 1280};

__global__ void integrate(float2* neurons, float current, int* spikes) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float v = neurons[i].x, u = neurons[i].y;
    int fired = 0;
    for (int tick = 0; tick < TICKS; tick++) {
        v += 0.02f * (0.04f * v * v + 5 * v + 140 - u + current + 0.001f * i);
        u += 0.02f * 0.02f * (0.2f * v - u);
        if (v >= 30) {
            v = -65;
            u += 8;
            fired++;
        }
    }
    neurons[i] = {v, u};
    atomicAdd(spikes, fired);
}

int main(int argc, char** argv) {
    bool own_streams = is_fixed(argc, argv, "streams");
    float2* neurons[POPULATIONS];
    cudaStream_t streams[POPULATIONS] = {};
    for (int p = 0; p < POPULATIONS; p++) {
        neurons[p] = to_device(std::vector<float2>(SIZES[p], {-65, -13}));
        if (own_streams) CHECK(cudaStreamCreate(&streams[p]));
    }
    int* counters = device_zeros<int>(POPULATIONS);
    int spikes[POPULATIONS] = {};
    time_steps([&] {
        CHECK(cudaMemsetAsync(counters, 0, sizeof spikes));
        for (int p = 0; p < POPULATIONS; p++) {
            // A population that fired much in the last window is inhibited in this one.
            float current = 12 - 0.5f * spikes[p] / SIZES[p];
            integrate<<<SIZES[p] / 128, 128, 0, streams[p]>>>(neurons[p], current, counters + p);
        }
        CHECK(cudaMemcpy(spikes, counters, sizeof spikes, cudaMemcpyDeviceToHost));
    });
    printf("the first population last fired %d times\n", spikes[0]);
}
