// What the loader asks the CUDA library.
#include "runtime.h"

#define TG_TEXT(...) #__VA_ARGS__
#define TG_EXPANDED_TEXT(...) TG_TEXT(__VA_ARGS__)

TG_EXPORT const char* tg_architectures() { return TG_EXPANDED_TEXT(__CUDA_ARCH_LIST__); }

TG_EXPORT const char* tg_error_message(int status) { return cudaGetErrorString(static_cast<cudaError_t>(status)); }

namespace tg {

__global__ void probe_kernel() {}

// Fails when the driver is too old or the library has no code for the device.
TG_EXPORT int tg_probe(int device) {
  cudaFuncAttributes attributes;
  const cudaError_t status = cudaSetDevice(device);
  return status != cudaSuccess ? status : cudaFuncGetAttributes(&attributes, probe_kernel);
}

}  // namespace tg
