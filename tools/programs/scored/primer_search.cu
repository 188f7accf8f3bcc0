// Four threads match panels of primers against contigs through one stream, so their small grids run one after another.
// `separate` gives each thread its own stream.
// Link with: -lpthread
#include <random>
#include <thread>

#include "steady.h"

const int WORKERS = 4, PRIMERS = 3072, CONTIGS = 3, BASES = 8192;

// Myers' bit-vector edit distance. A primer has 32 bases, held as a plane of low bits and a plane of high bits.
__global__ void closest_match(const uint2* primers, const unsigned char* contig, int* distances) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, distance = 32, best = 32;
    uint2 primer = primers[i];
    unsigned plus = ~0u, minus = 0;
    for (int at = 0; at < BASES; at++) {
        unsigned base = contig[at];
        unsigned equal = (base & 1 ? primer.x : ~primer.x) & (base & 2 ? primer.y : ~primer.y);
        unsigned down = equal | minus, across = (((equal & plus) + plus) ^ plus) | equal;
        unsigned gain = minus | ~(across | plus), loss = plus & across;
        distance += (int)(gain >> 31) - (int)(loss >> 31);
        plus = (loss << 1) | ~(down | (gain << 1));
        minus = (gain << 1) & down;
        best = min(best, distance);
    }
    distances[i] = best;
}

struct Panel {
    cudaStream_t stream;
    uint2* primers;
    int *distances, *results;

    void search(const unsigned char* genome) const {
        for (int contig = 0; contig < CONTIGS; contig++)
            closest_match<<<PRIMERS / 128, 128, 0, stream>>>(primers, genome + contig * BASES, distances + contig * PRIMERS);
        CHECK(cudaMemcpyAsync(results, distances, CONTIGS * PRIMERS * sizeof(int), cudaMemcpyDeviceToHost, stream));
        CHECK(cudaStreamSynchronize(stream));
    }
};

int main(int argc, char** argv) {
    bool separate = is_fixed(argc, argv, "separate");
    std::mt19937 random(1);
    std::vector<unsigned char> bases(CONTIGS * BASES);
    for (auto& base : bases) base = random() % 4;
    unsigned char* genome = to_device(bases);
    std::vector<Panel> panels(WORKERS);
    cudaStream_t stream = nullptr;
    for (auto& panel : panels) {
        if (separate || !stream) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        std::vector<uint2> primers(PRIMERS);
        for (auto& primer : primers) primer = make_uint2(random(), random());
        panel = {stream, to_device(primers), device_zeros<int>(CONTIGS * PRIMERS), nullptr};
        CHECK(cudaMallocHost(&panel.results, CONTIGS * PRIMERS * sizeof(int)));
    }
    CHECK(cudaDeviceSynchronize());
    time_steps([&] {
        std::vector<std::thread> workers;
        for (auto& panel : panels) workers.emplace_back(&Panel::search, &panel, genome);
        for (auto& worker : workers) worker.join();
    });
    printf("the first primer is %d edits from the first contig\n", panels[0].results[0]);
}
