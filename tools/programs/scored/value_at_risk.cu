// A Monte Carlo estimate of risk makes a cuRAND generator for each portfolio. `kept` makes one for all.
// Link with: -lcurand
#include <curand.h>

#include "steady.h"

const int PATHS = 1 << 20, DAYS = 32;

__global__ void count_breaches(const float* shocks, float volatility, float limit, int* breaches) {
    int path = blockIdx.x * blockDim.x + threadIdx.x;
    float value = 1;
    for (int day = 0; day < DAYS; day++) value *= __expf(volatility * shocks[day * PATHS + path]);
    int in_block = __syncthreads_count(value < limit);
    if (threadIdx.x == 0) atomicAdd(breaches, in_block);
}

curandGenerator_t new_generator(int seed) {
    curandGenerator_t generator;
    CHECK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT));
    CHECK(curandSetPseudoRandomGeneratorSeed(generator, seed));
    return generator;
}

int main(int argc, char** argv) {
    bool kept = is_fixed(argc, argv, "kept");
    float* shocks = device_zeros<float>(PATHS * DAYS);
    int* counter = device_zeros<int>(1);
    curandGenerator_t shared = kept ? new_generator(0) : nullptr;
    int portfolio = 0, worst = 0;
    time_steps([&] {
        curandGenerator_t generator = kept ? shared : new_generator(portfolio);
        CHECK(curandGenerateNormal(generator, shocks, PATHS * DAYS, 0, 1));
        CHECK(cudaMemsetAsync(counter, 0, sizeof(int)));
        count_breaches<<<PATHS / 256, 256>>>(shocks, 0.01f + 0.001f * (portfolio++ % 10), 0.85f, counter);
        int breaches;
        CHECK(cudaMemcpy(&breaches, counter, sizeof(int), cudaMemcpyDeviceToHost));
        worst = std::max(worst, breaches);
        if (!kept) CHECK(curandDestroyGenerator(generator));
    });
    printf("the worst portfolio breaches its limit on %.2f%% of paths\n", 100.0 * worst / PATHS);
}
