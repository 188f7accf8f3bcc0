// A column store answers a revenue query with a Thrust call for each operator, so each writes a whole column for the next to read.
// `fused` evaluates the expression inside the sum.
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/transform.h>

#include <cub/device/device_reduce.cuh>

#include "steady.h"

const int ROWS = 1 << 25;

struct Between {
    float low, high;
    __host__ __device__ float operator()(float value) const { return value >= low && value < high; }
};

struct Times {
    __host__ __device__ float operator()(float a, float b) const { return a * b; }
};

struct Query {
    float *day, *discount, *quantity, *price;
    Between in_year{730, 1095}, discounted{0.05f, 0.08f}, few{0, 24};
    __host__ __device__ float operator()(int row) const {
        return in_year(day[row]) * discounted(discount[row]) * few(quantity[row]) * price[row] * discount[row];
    }
};

__global__ void fill(float* values, unsigned distinct, float unit) {
    unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
    values[row] = (row * 2654435761u >> 8) % distinct * unit;
}

float* column(unsigned distinct, float unit) {
    float* values = device_zeros<float>(ROWS);
    fill<<<ROWS / 256, 256>>>(values, distinct, unit);
    return values;
}

int main(int argc, char** argv) {
    bool fused = is_fixed(argc, argv, "fused");
    Query query{column(2557, 1), column(11, 0.01f), column(50, 1), column(9973, 0.25f)};
    float *kept = device_zeros<float>(ROWS), *term = device_zeros<float>(ROWS), *revenue = device_zeros<float>(1);
    auto rows = thrust::make_transform_iterator(thrust::make_counting_iterator(0), query);
    auto sum = [&](void* workspace, size_t& bytes) {
        if (fused) CHECK(cub::DeviceReduce::Sum(workspace, bytes, rows, revenue, ROWS));
        else CHECK(cub::DeviceReduce::Sum(workspace, bytes, kept, revenue, ROWS));
    };
    size_t bytes = 0;
    sum(nullptr, bytes);
    char* workspace = device_zeros<char>(bytes);
    auto filter = [&](float* values, Between test, float* out) {
        thrust::transform(thrust::cuda::par_nosync, values, values + ROWS, out, test);
    };
    auto multiply = [&](float* values) { thrust::transform(thrust::cuda::par_nosync, kept, kept + ROWS, values, kept, Times{}); };
    float answer = 0;
    time_steps([&] {
        if (!fused) {
            filter(query.day, query.in_year, kept);
            filter(query.discount, query.discounted, term), multiply(term);
            filter(query.quantity, query.few, term), multiply(term);
            multiply(query.price), multiply(query.discount);
        }
        sum(workspace, bytes);
        CHECK(cudaMemcpy(&answer, revenue, sizeof answer, cudaMemcpyDeviceToHost));
    });
    printf("the revenue is %.0f\n", answer);
}
