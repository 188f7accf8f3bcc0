// An echo state network steps its sparse reservoir through a window of readings, with a few tiny kernels for each reading.
// `graph` captures the window.
// Link with: -lcusparse
#include <cusparse.h>

#include "steady.h"

const int UNITS = 1024, LINKS = 8, WINDOW = 64;

__global__ void activate(const float* drive, const float* reading, float* state) {
    int unit = blockIdx.x * blockDim.x + threadIdx.x;
    state[unit] = 0.7f * state[unit] + 0.3f * tanhf(drive[unit] + (unit % 2 ? *reading : -*reading));
}

int main(int argc, char** argv) {
    bool graph = is_fixed(argc, argv, "graph");
    std::vector<int> offsets, columns;
    std::vector<float> weights;
    for (int unit = 0; unit <= UNITS; unit++) offsets.push_back(unit * LINKS);
    for (int link = 0; link < UNITS * LINKS; link++) {
        columns.push_back(link % LINKS * (UNITS / LINKS) + rand() % (UNITS / LINKS));
        weights.push_back(rand() / (float)RAND_MAX - 0.5f);
    }
    float *state = device_zeros<float>(UNITS), *drive = device_zeros<float>(UNITS);
    float* readings = to_device(std::vector<float>(WINDOW, 0.3f));
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    cusparseHandle_t sparse;
    CHECK(cusparseCreate(&sparse));
    CHECK(cusparseSetStream(sparse, stream));
    cusparseSpMatDescr_t links;
    cusparseDnVecDescr_t x, y;
    CHECK(cusparseCreateCsr(&links, UNITS, UNITS, UNITS * LINKS, to_device(offsets), to_device(columns), to_device(weights),
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    CHECK(cusparseCreateDnVec(&x, UNITS, state, CUDA_R_32F));
    CHECK(cusparseCreateDnVec(&y, UNITS, drive, CUDA_R_32F));
    const float one = 1, zero = 0;
    const cusparseOperation_t as_is = CUSPARSE_OPERATION_NON_TRANSPOSE;
    size_t bytes;
    CHECK(cusparseSpMV_bufferSize(sparse, as_is, &one, links, x, &zero, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes));
    char* work = device_zeros<char>(bytes + 16);
    auto run_window = [&] {
        for (int t = 0; t < WINDOW; t++) {
            CHECK(cusparseSpMV(sparse, as_is, &one, links, x, &zero, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, work));
            activate<<<UNITS / 256, 256, 0, stream>>>(drive, readings + t, state);
        }
    };
    run_window();
    if (graph) {
        cudaGraph_t captured;
        cudaGraphExec_t window;
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        run_window();
        CHECK(cudaStreamEndCapture(stream, &captured));
        CHECK(cudaGraphInstantiate(&window, captured));
        time_steps([&] { CHECK(cudaGraphLaunch(window, stream)); });
    } else {
        time_steps(run_window);
    }
}
