// A decoder's frames have padded rows, so the player uploads them row by row before it converts them to RGBA.
// `whole` uploads a frame with one 2-D copy.
#include "steady.h"

const int WIDTH = 1280, HEIGHT = 720, ROWS = HEIGHT * 3 / 2, STRIDE = 1344;

__device__ unsigned char to_byte(float value) { return fminf(fmaxf(value, 0), 255); }

__global__ void to_rgba(const unsigned char* nv12, size_t pitch, uchar4* rgba) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    const unsigned char* chroma = nv12 + (HEIGHT + y / 2) * pitch + (x & ~1);
    float luma = 1.164f * (nv12[y * pitch + x] - 16), u = chroma[0] - 128, v = chroma[1] - 128;
    rgba[y * WIDTH + x] =
        make_uchar4(to_byte(luma + 1.793f * v), to_byte(luma - 0.213f * u - 0.533f * v), to_byte(luma + 2.112f * u), 255);
}

int main(int argc, char** argv) {
    bool whole = is_fixed(argc, argv, "whole");
    unsigned char *decoded, *surface;
    size_t pitch;
    CHECK(cudaMallocHost(&decoded, STRIDE * ROWS));
    memset(decoded, 100, STRIDE * ROWS);
    CHECK(cudaMallocPitch(&surface, &pitch, WIDTH, ROWS));
    uchar4* rgba = device_zeros<uchar4>(WIDTH * HEIGHT);
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    time_steps([&] {
        if (whole)
            CHECK(cudaMemcpy2DAsync(surface, pitch, decoded, STRIDE, WIDTH, ROWS, cudaMemcpyHostToDevice, stream));
        else
            for (int row = 0; row < ROWS; row++)
                CHECK(cudaMemcpyAsync(surface + row * pitch, decoded + row * STRIDE, WIDTH, cudaMemcpyHostToDevice, stream));
        to_rgba<<<dim3(WIDTH / 256, HEIGHT), 256, 0, stream>>>(surface, pitch, rgba);
        // The decoder may write the next frame only after this one is up.
        CHECK(cudaStreamSynchronize(stream));
    });
}
