// Six max-cut problems are annealed in a stream each, but their cuRAND generators were never given one, so each draw fences them all.
// `bound` calls curandSetStream.
// Link with: -lcurand
#include <curand.h>

#include "steady.h"

const int PROBLEMS = 6, NODES = 32, CHAINS = 2048, MOVES = 768;

__global__ void anneal(const float* weights, const float* draws, unsigned* cuts) {
    __shared__ float edges[NODES * NODES];
    for (int i = threadIdx.x; i < NODES * NODES; i += blockDim.x) edges[i] = weights[i];
    __syncthreads();
    int chain = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned cut = cuts[chain];
    for (int move = 0; move < MOVES; move++) {
        int node = move % NODES;
        unsigned across = cut >> node & 1 ? ~cut : cut;
        float gain = 0, temperature = 2 - 1.9f * move / MOVES;
        for (int other = 0; other < NODES; other++) gain += (across >> other & 1 ? -1 : 1) * edges[node * NODES + other];
        if (draws[move * CHAINS + chain] < expf(gain / temperature)) cut ^= 1u << node;
    }
    cuts[chain] = cut;
}

struct Annealer {
    cudaStream_t stream;
    curandGenerator_t generator;
    float *weights, *draws = device_zeros<float>(MOVES * CHAINS);
    unsigned* cuts = device_zeros<unsigned>(CHAINS);

    Annealer(int seed, bool bound) {
        std::vector<float> edges(NODES * NODES);
        for (int a = 0; a < NODES; a++)
            for (int b = 0; b < NODES; b++) edges[a * NODES + b] = a == b ? 0 : (a * b + seed * (a + b)) % 11 / 10.0f;
        weights = to_device(edges);
        CHECK(cudaStreamCreate(&stream));
        CHECK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
        CHECK(curandSetPseudoRandomGeneratorSeed(generator, seed));
        if (bound) CHECK(curandSetStream(generator, stream));
    }

    void reheat() {
        CHECK(curandGenerateUniform(generator, draws, MOVES * CHAINS));
        anneal<<<CHAINS / 128, 128, 0, stream>>>(weights, draws, cuts);
    }
};

int main(int argc, char** argv) {
    bool bound = is_fixed(argc, argv, "bound");
    std::vector<Annealer> annealers;
    for (int problem = 0; problem < PROBLEMS; problem++) annealers.emplace_back(problem + 1, bound);
    time_steps([&] {
        for (Annealer& annealer : annealers) annealer.reheat();
    });
}
