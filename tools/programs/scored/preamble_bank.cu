// A radio receiver uploads a block of samples and correlates it with a bank of preambles, all in one stream.
// `overlap` uploads the next block on a stream of its own.
// Link with: -lcufft
#include <cufft.h>

#include "steady.h"

const int LENGTH = 4096, SEGMENTS = 2048, SAMPLES = LENGTH * SEGMENTS, PREAMBLES = 5;

__global__ void unpack(const short2* raw, float2* samples) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    samples[i] = make_float2(raw[i].x / 32768.f, raw[i].y / 32768.f);
}

__global__ void correlate(const float2* spectrum, const float2* preamble, float2* product) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    product[i] = cuCmulf(spectrum[i], cuConjf(preamble[i % LENGTH]));
}

__global__ void count_peaks(const float2* response, int* peaks) {
    float2 z = response[blockIdx.x * blockDim.x + threadIdx.x];
    if (z.x * z.x + z.y * z.y > 1e9f) atomicAdd(peaks, 1);
}

int main(int argc, char** argv) {
    bool overlap = is_fixed(argc, argv, "overlap");
    short2 *received, *raw[2] = {device_zeros<short2>(SAMPLES), device_zeros<short2>(SAMPLES)};
    CHECK(cudaMallocHost(&received, SAMPLES * sizeof(short2)));
    memset(received, 1, SAMPLES * sizeof(short2));
    float2 *spectrum = device_zeros<float2>(SAMPLES), *response = device_zeros<float2>(SAMPLES);
    float2* preambles = to_device(std::vector<float2>(PREAMBLES * LENGTH, make_float2(1, 0)));
    int* peaks = device_zeros<int>(PREAMBLES);
    cudaStream_t compute, upload;
    CHECK(cudaStreamCreate(&compute));
    upload = compute;
    if (overlap) CHECK(cudaStreamCreate(&upload));
    cudaEvent_t arrived, unpacked[2];
    for (cudaEvent_t* event : {&arrived, unpacked, unpacked + 1}) CHECK(cudaEventCreateWithFlags(event, cudaEventDisableTiming));
    cufftHandle plan;
    CHECK(cufftPlan1d(&plan, LENGTH, CUFFT_C2C, SEGMENTS));
    CHECK(cufftSetStream(plan, compute));
    int block = 0;
    time_steps([&] {
        int slot = block++ % 2;
        if (overlap) CHECK(cudaStreamWaitEvent(upload, unpacked[slot]));
        CHECK(cudaMemcpyAsync(raw[slot], received, SAMPLES * sizeof(short2), cudaMemcpyHostToDevice, upload));
        if (overlap) {
            CHECK(cudaEventRecord(arrived, upload));
            CHECK(cudaStreamWaitEvent(compute, arrived));
        }
        unpack<<<SAMPLES / 256, 256, 0, compute>>>(raw[slot], spectrum);
        if (overlap) CHECK(cudaEventRecord(unpacked[slot], compute));
        CHECK(cufftExecC2C(plan, spectrum, spectrum, CUFFT_FORWARD));
        for (int i = 0; i < PREAMBLES; i++) {
            correlate<<<SAMPLES / 256, 256, 0, compute>>>(spectrum, preambles + i * LENGTH, response);
            CHECK(cufftExecC2C(plan, response, response, CUFFT_INVERSE));
            count_peaks<<<SAMPLES / 256, 256, 0, compute>>>(response, peaks + i);
        }
    });
}
