// Each cubin beside this file is what the NVRTC in its name made of these kernels, with only -arch.
extern "C" __global__ void none(float*x){*x=1;}
extern "C" __global__ void __launch_bounds__(128) fixed(float*x){__shared__ float s[1000]; s[threadIdx.x]=1; __syncthreads(); *x=s[int(*x)];}
extern "C" __global__ void dynamic(float*x){extern __shared__ float d[]; d[threadIdx.x]=1; __syncthreads(); *x=d[int(*x)];}
