// NPP blurs and shrinks 4K photographs that are in malloc's memory. `pinned` uses cudaMallocHost.
// Link with: -lnppif -lnppig -lnppc
#include <nppi_filtering_functions.h>
#include <nppi_geometry_transforms.h>

#include "steady.h"

const NppiSize FULL = {3840, 2160}, SMALL = {960, 540};
const size_t FULL_BYTES = 3840 * 2160 * 3, SMALL_BYTES = 960 * 540 * 3;
const int PHOTOS = 4;

Npp8u* host_image(size_t bytes, bool pinned) {
    Npp8u* image;
    if (pinned) CHECK(cudaMallocHost(&image, bytes));
    else image = (Npp8u*)malloc(bytes);
    memset(image, 128, bytes);
    return image;
}

NppStreamContext context_of(cudaStream_t stream) {
    cudaDeviceProp gpu;
    CHECK(cudaGetDeviceProperties(&gpu, 0));
    NppStreamContext context = {};
    context.hStream = stream;
    context.nMultiProcessorCount = gpu.multiProcessorCount;
    context.nMaxThreadsPerMultiProcessor = gpu.maxThreadsPerMultiProcessor;
    context.nMaxThreadsPerBlock = gpu.maxThreadsPerBlock;
    context.nSharedMemPerBlock = gpu.sharedMemPerBlock;
    context.nCudaDevAttrComputeCapabilityMajor = gpu.major;
    context.nCudaDevAttrComputeCapabilityMinor = gpu.minor;
    CHECK(cudaStreamGetFlags(stream, &context.nStreamFlags));
    return context;
}

int main(int argc, char** argv) {
    bool pinned = is_fixed(argc, argv, "pinned");
    Npp8u* photos = host_image(PHOTOS * FULL_BYTES, pinned);
    Npp8u* thumbnail = host_image(SMALL_BYTES, pinned);
    Npp8u* full = device_zeros<Npp8u>(FULL_BYTES);
    Npp8u* blurred = device_zeros<Npp8u>(FULL_BYTES);
    Npp8u* small = device_zeros<Npp8u>(SMALL_BYTES);
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    NppStreamContext context = context_of(stream);
    int next = 0;
    time_steps([&] {
        CHECK(cudaMemcpyAsync(full, photos + next++ % PHOTOS * FULL_BYTES, FULL_BYTES, cudaMemcpyHostToDevice, stream));
        CHECK(nppiFilterGaussBorder_8u_C3R_Ctx(full, FULL.width * 3, FULL, {0, 0}, blurred, FULL.width * 3, FULL,
                                               NPP_MASK_SIZE_5_X_5, NPP_BORDER_REPLICATE, context));
        CHECK(nppiResize_8u_C3R_Ctx(blurred, FULL.width * 3, FULL, {0, 0, FULL.width, FULL.height}, small, SMALL.width * 3,
                                    SMALL, {0, 0, SMALL.width, SMALL.height}, NPPI_INTER_CUBIC, context));
        CHECK(cudaMemcpyAsync(thumbnail, small, SMALL_BYTES, cudaMemcpyDeviceToHost, stream));
        CHECK(cudaStreamSynchronize(stream));
    });
    printf("the first pixel is %d\n", thumbnail[0]);
}
