// A radio telescope's spectrometer uploads each block of voltages from a ring of std::vectors, which are pageable.
// `registered` pins the ring once.
// Link with: -lcufft
#include <cufft.h>

#include "steady.h"

const int POINTS = 4096, SPECTRA = 4096, SAMPLES = POINTS * SPECTRA, RING = 3, PER_THREAD = 64;

__global__ void unpack(const char2* voltages, cufftComplex* signal) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float window = 0.5f - 0.5f * cospif(2.0f * (i % POINTS) / POINTS);
    signal[i] = make_float2(window * voltages[i].x, window * voltages[i].y);
}

__global__ void integrate(const cufftComplex* spectra, float* power) {
    int channel = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int row = 0; row < PER_THREAD; row++) {
        cufftComplex value = spectra[(blockIdx.y * PER_THREAD + row) * POINTS + channel];
        sum += value.x * value.x + value.y * value.y;
    }
    atomicAdd(power + channel, sum);
}

int main(int argc, char** argv) {
    bool registered = is_fixed(argc, argv, "registered");
    char2* voltages = device_zeros<char2>(SAMPLES);
    cufftComplex* signal = device_zeros<cufftComplex>(SAMPLES);
    float* power = device_zeros<float>(POINTS);
    std::vector<std::vector<char>> ring;
    for (int slot = 0; slot < RING; slot++) ring.emplace_back(SAMPLES * sizeof(char2), char(slot + 1));
    if (registered)
        for (auto& block : ring) CHECK(cudaHostRegister(block.data(), block.size(), cudaHostRegisterDefault));
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    cufftHandle plan;
    CHECK(cufftPlan1d(&plan, POINTS, CUFFT_C2C, SPECTRA));
    CHECK(cufftSetStream(plan, stream));
    int received = 0;
    time_steps([&] {
        const auto& block = ring[received++ % RING];
        CHECK(cudaMemcpyAsync(voltages, block.data(), block.size(), cudaMemcpyHostToDevice, stream));
        unpack<<<SAMPLES / 256, 256, 0, stream>>>(voltages, signal);
        CHECK(cufftExecC2C(plan, signal, signal, CUFFT_FORWARD));
        integrate<<<dim3(POINTS / 256, SPECTRA / PER_THREAD), 256, 0, stream>>>(signal, power);
    });
    if (registered)
        for (auto& block : ring) CHECK(cudaHostUnregister(block.data()));
}
