// Routes runoff down a river network with a sparse triangular solve, whose wrapper analyses the same matrix in every step.
// `analysed` keeps the analysis.
// Link with: -lcusparse
#include <cusparse.h>

#include "steady.h"

const int REACHES = 1 << 18;
const float ONE = 1;
const auto AS_IS = CUSPARSE_OPERATION_NON_TRANSPOSE;
const auto METHOD = CUSPARSE_SPSV_ALG_DEFAULT;

__global__ void add_runoff(const float* flow, float rain, float* inflow) {
    int reach = blockIdx.x * blockDim.x + threadIdx.x;
    inflow[reach] = 0.4f * flow[reach] + rain * (1 + reach % 7);
}

// The reaches are numbered from the sources to the mouth, and up to two flow into each.
cusparseSpMatDescr_t river_network() {
    std::vector<int> starts{0}, columns;
    std::vector<float> values;
    for (int reach = 0; reach < REACHES; reach++) {
        for (int upstream : {2 * reach - REACHES - 1, 2 * reach - REACHES})
            if (upstream >= 0) columns.push_back(upstream), values.push_back(-0.6f);
        columns.push_back(reach), values.push_back(1);
        starts.push_back((int)columns.size());
    }
    cusparseSpMatDescr_t matrix;
    CHECK(cusparseCreateCsr(&matrix, REACHES, REACHES, values.size(), to_device(starts), to_device(columns), to_device(values),
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    cusparseFillMode_t lower = CUSPARSE_FILL_MODE_LOWER;
    cusparseDiagType_t stored = CUSPARSE_DIAG_TYPE_NON_UNIT;
    CHECK(cusparseSpMatSetAttribute(matrix, CUSPARSE_SPMAT_FILL_MODE, &lower, sizeof lower));
    CHECK(cusparseSpMatSetAttribute(matrix, CUSPARSE_SPMAT_DIAG_TYPE, &stored, sizeof stored));
    return matrix;
}

int main(int argc, char** argv) {
    bool analysed = is_fixed(argc, argv, "analysed");
    cusparseHandle_t sparse;
    CHECK(cusparseCreate(&sparse));
    cusparseSpMatDescr_t network = river_network();
    float *inflow = device_zeros<float>(REACHES), *flow = device_zeros<float>(REACHES), at_mouth = 0;
    cusparseDnVecDescr_t b, x;
    CHECK(cusparseCreateDnVec(&b, REACHES, inflow, CUDA_R_32F));
    CHECK(cusparseCreateDnVec(&x, REACHES, flow, CUDA_R_32F));
    char* workspace = nullptr;
    auto new_plan = [&] {
        cusparseSpSVDescr_t plan;
        size_t bytes;
        CHECK(cusparseSpSV_createDescr(&plan));
        CHECK(cusparseSpSV_bufferSize(sparse, AS_IS, &ONE, network, b, x, CUDA_R_32F, METHOD, plan, &bytes));
        if (!workspace) workspace = device_zeros<char>(bytes);
        CHECK(cusparseSpSV_analysis(sparse, AS_IS, &ONE, network, b, x, CUDA_R_32F, METHOD, plan, workspace));
        return plan;
    };
    cusparseSpSVDescr_t kept = analysed ? new_plan() : nullptr;
    int hour = 0;
    time_steps([&] {
        add_runoff<<<REACHES / 256, 256>>>(flow, hour++ % 24 < 6 ? 0.01f : 0.001f, inflow);
        cusparseSpSVDescr_t plan = analysed ? kept : new_plan();
        CHECK(cusparseSpSV_solve(sparse, AS_IS, &ONE, network, b, x, CUDA_R_32F, METHOD, plan));
        CHECK(cudaMemcpy(&at_mouth, flow + REACHES - 1, sizeof(float), cudaMemcpyDeviceToHost));
        if (!analysed) CHECK(cusparseSpSV_destroyDescr(plan));
    });
    printf("the flow at the mouth is %.1f\n", at_mouth);
}
