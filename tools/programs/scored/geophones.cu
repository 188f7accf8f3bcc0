// A seismic survey's simulation records a line of geophones after each time step, with one 4-byte copy for each.
// `strided` records the line with one cudaMemcpy2DAsync.
#include <cmath>
#include <utility>

#include "steady.h"

const int WIDTH = 4096, DEPTH = 2048, GEOPHONES = 120, SPACING = 32, FIRST = 8 * WIDTH + 128, SAMPLES = 4000;

// Overwrites the field of the step before with that of the step after.
__global__ void propagate(const float* now, float* other, const float* courant_squared, float wavelet) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, z = blockIdx.y * blockDim.y + threadIdx.y, i = z * WIDTH + x;
    if (x < 2 || x >= WIDTH - 2 || z < 2 || z >= DEPTH - 2) return;
    float inner = now[i - 1] + now[i + 1] + now[i - WIDTH] + now[i + WIDTH];
    float outer = now[i - 2] + now[i + 2] + now[i - 2 * WIDTH] + now[i + 2 * WIDTH];
    float laplacian = (16 * inner - outer - 60 * now[i]) * (1.0f / 12);
    other[i] = 2 * now[i] - other[i] + courant_squared[i] * laplacian + (x == WIDTH / 2 && z == 8 ? wavelet : 0);
}

float ricker(int tick) {
    float phase = 0.05f * (tick - 80);
    return (1 - 2 * phase * phase) * std::exp(-phase * phase);
}

void record(float* row, const float* field, bool strided, cudaStream_t stream) {
    if (strided) {
        CHECK(cudaMemcpy2DAsync(row, sizeof(float), field + FIRST, SPACING * sizeof(float), sizeof(float), GEOPHONES,
                                cudaMemcpyDeviceToDevice, stream));
        return;
    }
    for (int i = 0; i < GEOPHONES; i++)
        CHECK(cudaMemcpyAsync(row + i, field + FIRST + i * SPACING, sizeof(float), cudaMemcpyDeviceToDevice, stream));
}

int main(int argc, char** argv) {
    bool strided = is_fixed(argc, argv, "strided");
    std::vector<float> layers(WIDTH * DEPTH);
    for (int z = 0; z < DEPTH; z++) std::fill_n(&layers[z * WIDTH], WIDTH, 0.05f + 0.02f * (z / 256));
    float* courant_squared = to_device(layers);
    float *now = device_zeros<float>(WIDTH * DEPTH), *other = device_zeros<float>(WIDTH * DEPTH);
    float* seismogram = device_zeros<float>(SAMPLES * GEOPHONES);
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    int tick = 0;
    time_steps([&] {
        propagate<<<dim3(WIDTH / 64, DEPTH / 4), dim3(64, 4), 0, stream>>>(now, other, courant_squared, ricker(tick));
        std::swap(now, other);
        record(seismogram + tick++ % SAMPLES * GEOPHONES, now, strided, stream);
    });
}
