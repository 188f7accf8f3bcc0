// A renderer skins a crowd, and each character's pose setter uploads its own few bones.
// `together` uploads all the poses in one copy.
#include <cmath>

#include "steady.h"

const int CHARACTERS = 400, BONES = 16, VERTICES = 16384;

struct Bone {
    float4 x, y, z;
};

struct Character {
    Bone *pose, *device_pose;
    void animate(float phase) {
        float s = sinf(phase), c = cosf(phase);
        for (int bone = 0; bone < BONES; bone++) pose[bone] = {{c, -s, 0, 0.1f * bone}, {s, c, 0, 0}, {0, 0, 1, s * bone}};
    }
    void upload(cudaStream_t stream) {
        CHECK(cudaMemcpyAsync(device_pose, pose, BONES * sizeof(Bone), cudaMemcpyHostToDevice, stream));
    }
};

__device__ float blend(float4 a, float4 b, float4 vertex) {
    float first = a.x * vertex.x + a.y * vertex.y + a.z * vertex.z + a.w;
    float second = b.x * vertex.x + b.y * vertex.y + b.z * vertex.z + b.w;
    return first + vertex.w * (second - first);
}

__global__ void skin(const float4* mesh, const Bone* poses, float4* skinned) {
    int index = blockIdx.x * blockDim.x + threadIdx.x, bone = blockIdx.y * BONES + index * (BONES - 1) / VERTICES;
    Bone a = poses[bone], b = poses[bone + 1];
    float4 vertex = mesh[index];
    skinned[blockIdx.y * VERTICES + index] = {blend(a.x, b.x, vertex), blend(a.y, b.y, vertex), blend(a.z, b.z, vertex), 1};
}

int main(int argc, char** argv) {
    bool together = is_fixed(argc, argv, "together");
    std::vector<float4> rest(VERTICES);
    for (int i = 0; i < VERTICES; i++) rest[i] = {sinf(i), cosf(i), i * 1e-4f, i % 64 / 64.0f};
    float4 *mesh = to_device(rest), *skinned = device_zeros<float4>(CHARACTERS * VERTICES);
    Bone *poses, *device_poses = device_zeros<Bone>(CHARACTERS * BONES);
    const size_t bytes = CHARACTERS * BONES * sizeof(Bone);
    CHECK(cudaMallocHost(&poses, bytes));
    std::vector<Character> crowd;
    for (int i = 0; i < CHARACTERS; i++) crowd.push_back({poses + i * BONES, device_poses + i * BONES});
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    int frame = 0;
    time_steps([&] {
        frame++;
        for (int i = 0; i < CHARACTERS; i++) {
            crowd[i].animate(0.01f * (frame + i));
            if (!together) crowd[i].upload(stream);
        }
        if (together) CHECK(cudaMemcpyAsync(device_poses, poses, bytes, cudaMemcpyHostToDevice, stream));
        skin<<<dim3(VERTICES / 256, CHARACTERS), 256, 0, stream>>>(mesh, device_poses, skinned);
        CHECK(cudaStreamSynchronize(stream));
    });
}
