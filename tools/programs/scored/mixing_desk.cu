// Each bus of a mixing desk has a stream, but its peak meter calls CUB without one, so the default stream fences the buses.
// `passed` gives CUB the bus's stream.
#include <cub/device/device_reduce.cuh>

#include "steady.h"

const int BUSES = 6, CHANNELS = 64, SAMPLES = 2048;

// A compressor's envelope depends on the sample before, so a thread takes a whole channel.
__global__ void compress(const float* __restrict__ input, float* __restrict__ output, float* envelopes) {
    int channel = threadIdx.x;
    float envelope = envelopes[channel];
    for (int i = 0; i < SAMPLES; i++) {
        float sample = input[i * CHANNELS + channel], level = fabsf(sample);
        envelope += (level > envelope ? 0.1f : 0.001f) * (level - envelope);
        output[i * CHANNELS + channel] = sample * rsqrtf(fmaxf(4 * envelope, 1));
    }
    envelopes[channel] = envelope;
}

struct Bus {
    float* input = to_device(std::vector<float>(CHANNELS * SAMPLES, 0.5f));
    float* output = device_zeros<float>(CHANNELS * SAMPLES);
    float* envelopes = device_zeros<float>(CHANNELS);
    float* peak = device_zeros<float>(1);
    char* work = nullptr;
    size_t work_bytes = 0;
    cudaStream_t stream;

    Bus() {
        CHECK(cudaStreamCreate(&stream));
        CHECK(cub::DeviceReduce::Max(nullptr, work_bytes, output, peak, CHANNELS * SAMPLES));
        work = device_zeros<char>(work_bytes);
    }

    void meter(cudaStream_t on = 0) { CHECK(cub::DeviceReduce::Max(work, work_bytes, output, peak, CHANNELS * SAMPLES, on)); }
};

int main(int argc, char** argv) {
    bool passed = is_fixed(argc, argv, "passed");
    std::vector<Bus> buses(BUSES);
    time_steps([&] {
        for (Bus& bus : buses) {
            compress<<<1, CHANNELS, 0, bus.stream>>>(bus.input, bus.output, bus.envelopes);
            if (passed)
                bus.meter(bus.stream);
            else
                bus.meter();
        }
    });
}
