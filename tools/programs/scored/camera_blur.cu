// A thread for each camera smooths its frames with a recursive filter, and all use the one stream of a shared context.
// `streams` gives each camera a stream.
#include <thread>

#include "steady.h"

const int CAMERAS = 6, WIDTH = 1280, HEIGHT = 720, FRAMES = 6;

// A thread runs down one column and back up, and leaves the result transposed.
__global__ void smooth_columns(float* image, float* transposed, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    if (x >= width) return;
    float level = image[x];
    for (int y = 0; y < height; y++) image[y * width + x] = level += 0.2f * (image[y * width + x] - level);
    for (int y = height - 1; y >= 0; y--) transposed[x * height + y] = level += 0.2f * (image[y * width + x] - level);
}

struct Camera {
    float* frame = device_zeros<float>(WIDTH * HEIGHT);
    float* scratch = device_zeros<float>(WIDTH * HEIGHT);
    cudaStream_t stream;

    void run() {
        for (int i = 0; i < FRAMES; i++) {
            smooth_columns<<<(WIDTH + 127) / 128, 128, 0, stream>>>(frame, scratch, WIDTH, HEIGHT);
            smooth_columns<<<(HEIGHT + 127) / 128, 128, 0, stream>>>(scratch, frame, HEIGHT, WIDTH);
        }
        CHECK(cudaStreamSynchronize(stream));
    }
};

int main(int argc, char** argv) {
    bool streams = is_fixed(argc, argv, "streams");
    cudaStream_t shared;
    CHECK(cudaStreamCreateWithFlags(&shared, cudaStreamNonBlocking));
    std::vector<Camera> cameras(CAMERAS);
    for (Camera& camera : cameras) {
        camera.stream = shared;
        if (streams) CHECK(cudaStreamCreateWithFlags(&camera.stream, cudaStreamNonBlocking));
    }
    CHECK(cudaDeviceSynchronize());
    time_steps([&] {
        std::vector<std::thread> threads;
        for (Camera& camera : cameras) threads.emplace_back(&Camera::run, &camera);
        for (std::thread& thread : threads) thread.join();
    });
}
