// A renderer synthesizes the sea's height and sideways displacement from a wave spectrum, with cuFFT. There is nothing to fix:
// the plan is kept, the maps stay on the GPU, and each kernel covers all the cascades.
// Link with: -lcufft
#include <cufft.h>

#include "steady.h"

const int SIDE = 2048, HALF = SIDE / 2 + 1, MODES = SIDE * HALF, CASCADES = 4, MAPS = 3 * CASCADES;

__global__ void advance_waves(float seconds, cufftComplex* spectra) {
    int mode = blockIdx.x * blockDim.x + threadIdx.x, cascade = blockIdx.y, row = mode / HALF;
    float unit = 0.002f * (1 << 2 * cascade);
    float kx = unit * (mode % HALF), ky = unit * (row < SIDE / 2 ? row : row - SIDE);
    float k = sqrtf(kx * kx + ky * ky) + 1e-4f;
    float amplitude = 1e-3f * unit * expf(-1e-3f / (k * k)) * kx / (k * k * k);
    unsigned hash = (mode + cascade * MODES) * 2654435761u;
    float turns = (hash ^ hash >> 15) * 2246822519u / 4294967296.0f + sqrtf(9.81f * k) * seconds / 6.2831853f;
    float sine, cosine;
    sincospif(2 * turns, &sine, &cosine);
    float real = amplitude * cosine, imaginary = amplitude * sine;
    cufftComplex* out = spectra + 3 * cascade * MODES + mode;
    out[0] = {real, imaginary};
    out[MODES] = {imaginary * kx / k, -real * kx / k};
    out[2 * MODES] = {imaginary * ky / k, -real * ky / k};
}

int main(int argc, char** argv) {
    is_fixed(argc, argv, "plain");
    cufftComplex* spectra = device_zeros<cufftComplex>(MAPS * MODES);
    float* maps = device_zeros<float>(MAPS * SIDE * SIDE);
    cufftHandle plan;
    int shape[] = {SIDE, SIDE};
    CHECK(cufftPlanMany(&plan, 2, shape, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2R, MAPS));
    int frame = 0;
    time_steps([&] {
        advance_waves<<<dim3(MODES / 256, CASCADES), 256>>>(frame++ / 60.0f, spectra);
        CHECK(cufftExecC2R(plan, spectra, maps));
    });
}
