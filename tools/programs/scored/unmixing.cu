// Unmixes a mass-spectrometry image by non-negative factorization, with a matrix class whose every product allocates and frees.
// `pooled` gives the class the stream-ordered allocator.
// Link with: -lcublas
#include <cublas_v2.h>

#include "steady.h"

const int PIXELS = 6144, PEAKS = 6144, SOURCES = 64;
const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;
bool pooled;
cublasHandle_t blas;

struct Matrix {
    int rows, columns;
    double* data;
    Matrix(int rows, int columns) : rows(rows), columns(columns) {
        size_t bytes = sizeof(double) * rows * columns;
        CHECK(pooled ? cudaMallocAsync(&data, bytes, 0) : cudaMalloc(&data, bytes));
    }
    Matrix(const Matrix& a, cublasOperation_t on_a, const Matrix& b, cublasOperation_t on_b)
        : Matrix(on_a == N ? a.rows : a.columns, on_b == N ? b.columns : b.rows) {
        const double one = 1, zero = 0;
        int inner = on_a == N ? a.columns : a.rows;
        CHECK(cublasDgemm(blas, on_a, on_b, rows, columns, inner, &one, a.data, a.rows, b.data, b.rows, &zero, data, rows));
    }
    Matrix(const Matrix&) = delete;
    ~Matrix() { CHECK(pooled ? cudaFreeAsync(data, 0) : cudaFree(data)); }
    int blocks() const { return rows * columns / 256; }
};

__global__ void fill(double* values) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, hash = i * 2654435761u;
    values[i] = 0.1 + (hash ^ hash >> 15) * 2246822519u / 4294967296.0;
}

__global__ void rescale(double* factor, const double* above, const double* below) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    factor[i] *= above[i] / (below[i] + 1e-12);
}

void update(Matrix& factor, const Matrix& above, const Matrix& below) {
    rescale<<<factor.blocks(), 256>>>(factor.data, above.data, below.data);
}

int main(int argc, char** argv) {
    pooled = is_fixed(argc, argv, "pooled");
    CHECK(cublasCreate(&blas));
    if (pooled) {
        cudaMemPool_t pool;
        unsigned long long keep = 1ull << 30;
        CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
        CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
    }
    Matrix image(PIXELS, PEAKS), amounts(PIXELS, SOURCES), spectra(SOURCES, PEAKS);
    for (Matrix* matrix : {&image, &amounts, &spectra}) fill<<<matrix->blocks(), 256>>>(matrix->data);
    time_steps([&] {
        update(spectra, Matrix(amounts, T, image, N), Matrix(Matrix(amounts, T, amounts, N), N, spectra, N));
        update(amounts, Matrix(image, N, spectra, T), Matrix(amounts, N, Matrix(spectra, N, spectra, T), N));
    });
}
