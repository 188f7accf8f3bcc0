// A linear layer's backward pass sums the bias gradient with a thread for each column, which makes only four blocks.
// `split` divides the rows among many blocks as well.
// Link with: -lcublas
#include <cublas_v2.h>
#include <cuda_fp16.h>

#include "steady.h"

const int TOKENS = 32768, WIDTH = 1024;

__global__ void sum_columns(const __half* upstream, float* bias_grad) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int row = blockIdx.y; row < TOKENS; row += gridDim.y) sum += __half2float(upstream[row * WIDTH + column]);
    atomicAdd(bias_grad + column, sum);
}

int main(int argc, char** argv) {
    bool split = is_fixed(argc, argv, "split");
    __half *input = device_zeros<__half>(TOKENS * WIDTH), *input_grad = device_zeros<__half>(TOKENS * WIDTH);
    __half *weight = device_zeros<__half>(WIDTH * WIDTH), *weight_grad = device_zeros<__half>(WIDTH * WIDTH);
    __half* upstream = device_zeros<__half>(TOKENS * WIDTH);
    float* bias_grad = device_zeros<float>(WIDTH);
    cublasHandle_t blas;
    CHECK(cublasCreate(&blas));
    auto product = [&](cublasOperation_t second, int columns, int depth, __half* a, __half* b, __half* c) {
        const float one = 1, zero = 0;
        CHECK(cublasGemmEx(blas, CUBLAS_OP_N, second, WIDTH, columns, depth, &one, a, CUDA_R_16F, WIDTH, b, CUDA_R_16F, WIDTH, &zero,
                           c, CUDA_R_16F, WIDTH, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    };
    time_steps([&] {
        product(CUBLAS_OP_N, TOKENS, WIDTH, weight, upstream, input_grad);
        product(CUBLAS_OP_T, WIDTH, TOKENS, input, upstream, weight_grad);
        CHECK(cudaMemsetAsync(bias_grad, 0, WIDTH * sizeof(float)));
        sum_columns<<<dim3(WIDTH / 256, split ? 256 : 1), 256>>>(upstream, bias_grad);
    });
}
