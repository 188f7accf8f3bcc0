// PageRank on cuSPARSE reads each iteration's residual for its log. `deferred` keeps the log on the GPU until the end.
// Link with: -lcusparse
#include <cusparse.h>

#include <cub/block/block_reduce.cuh>
#include <random>

#include "steady.h"

const int PAGES = 200000, LINKS = 16, MOST_ITERATIONS = 1 << 20;

__global__ void damp(const float* inflow, float* rank, float* residual) {
    int page = blockIdx.x * blockDim.x + threadIdx.x;
    float change = 0;
    if (page < PAGES) {
        float next = 0.15f / PAGES + 0.85f * inflow[page];
        change = fabsf(next - rank[page]);
        rank[page] = next;
    }
    using Reduce = cub::BlockReduce<float, 256>;
    __shared__ Reduce::TempStorage scratch;
    change = Reduce(scratch).Sum(change);
    if (threadIdx.x == 0) atomicAdd(residual, change);
}

int main(int argc, char** argv) {
    bool deferred = is_fixed(argc, argv, "deferred");
    std::mt19937 random(1);
    std::vector<int> offsets(PAGES + 1), sources(PAGES * LINKS), out_degree(PAGES);
    for (int& source : sources) out_degree[source = random() % PAGES]++;
    for (int page = 0; page < PAGES; page++) {
        offsets[page + 1] = (page + 1) * LINKS;
        std::sort(sources.begin() + offsets[page], sources.begin() + offsets[page + 1]);
    }
    std::vector<float> shares;
    for (int source : sources) shares.push_back(1.0f / out_degree[source]);

    float* rank = to_device(std::vector<float>(PAGES, 1.0f / PAGES));
    float* inflow = device_zeros<float>(PAGES);
    float* residuals = device_zeros<float>(MOST_ITERATIONS);
    cusparseHandle_t handle;
    cusparseSpMatDescr_t links;
    cusparseDnVecDescr_t x, y;
    CHECK(cusparseCreate(&handle));
    CHECK(cusparseCreateCsr(&links, PAGES, PAGES, sources.size(), to_device(offsets), to_device(sources), to_device(shares),
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    CHECK(cusparseCreateDnVec(&x, PAGES, rank, CUDA_R_32F));
    CHECK(cusparseCreateDnVec(&y, PAGES, inflow, CUDA_R_32F));
    const float one = 1, zero = 0;
    const auto as_is = CUSPARSE_OPERATION_NON_TRANSPOSE;
    size_t bytes;
    CHECK(cusparseSpMV_bufferSize(handle, as_is, &one, links, x, &zero, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes));
    char* buffer = device_zeros<char>(bytes + 1);

    std::vector<float> history(MOST_ITERATIONS);
    int done = 0;
    time_steps([&] {
        CHECK(cusparseSpMV(handle, as_is, &one, links, x, &zero, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, buffer));
        damp<<<(PAGES + 255) / 256, 256>>>(inflow, rank, residuals + done);
        if (!deferred) CHECK(cudaMemcpy(&history[done], residuals + done, sizeof(float), cudaMemcpyDeviceToHost));
        done++;
    });
    if (deferred) CHECK(cudaMemcpy(history.data(), residuals, done * sizeof(float), cudaMemcpyDeviceToHost));
    printf("the residual fell from %g to %g\n", history[0], history[done - 1]);
}
