// A recommender refits a user's taste by ridge regression, and the fit makes and destroys its cuBLAS and cuSOLVER handles.
// `kept` makes them once.
// Link with: -lcublas -lcusolver
#include <cublas_v2.h>
#include <cusolverDn.h>

#include <memory>

#include "steady.h"

const int FACTORS = 64, RATINGS = 2048;

struct Libraries {
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    Libraries() {
        CHECK(cublasCreate(&blas));
        CHECK(cusolverDnCreate(&solver));
    }
    ~Libraries() {
        cusolverDnDestroy(solver);
        cublasDestroy(blas);
    }
};

__global__ void add_ridge(float* gram, float ridge) { gram[threadIdx.x * (FACTORS + 1)] += ridge; }

int main(int argc, char** argv) {
    bool kept = is_fixed(argc, argv, "kept");
    std::vector<float> values(FACTORS * RATINGS);
    for (float& value : values) value = rand() / (float)RAND_MAX - 0.5f;
    float *items = to_device(values), *ratings = to_device(std::vector<float>(RATINGS, 3));
    float *gram = device_zeros<float>(FACTORS * FACTORS), *taste = device_zeros<float>(FACTORS);
    int* info = device_zeros<int>(1);
    const cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;
    const float one = 1, zero = 0;
    auto shared = std::make_shared<Libraries>();
    int work_size;
    CHECK(cusolverDnSpotrf_bufferSize(shared->solver, lower, FACTORS, gram, FACTORS, &work_size));
    float* work = device_zeros<float>(work_size + 1);
    if (!kept) shared.reset();
    std::vector<float> answer(FACTORS);
    time_steps([&] {
        auto with = kept ? shared : std::make_shared<Libraries>();
        CHECK(cublasSgemm(with->blas, CUBLAS_OP_N, CUBLAS_OP_T, FACTORS, FACTORS, RATINGS, &one, items, FACTORS, items, FACTORS,
                          &zero, gram, FACTORS));
        add_ridge<<<1, FACTORS>>>(gram, 0.1f);
        CHECK(cublasSgemv(with->blas, CUBLAS_OP_N, FACTORS, RATINGS, &one, items, FACTORS, ratings, 1, &zero, taste, 1));
        CHECK(cusolverDnSpotrf(with->solver, lower, FACTORS, gram, FACTORS, work, work_size, info));
        CHECK(cusolverDnSpotrs(with->solver, lower, FACTORS, 1, gram, FACTORS, taste, FACTORS, info));
        CHECK(cudaMemcpy(answer.data(), taste, FACTORS * sizeof(float), cudaMemcpyDeviceToHost));
    });
    printf("the first factor is %.4f\n", answer[0]);
}
