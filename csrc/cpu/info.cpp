// What the loader asks the CPU library.
#include "runtime.h"

// The instruction sets that this processor runs, best first. Each names a library.
TG_EXPORT const char* tg_instruction_sets() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return "sse2";
  if (!__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq"))
    return "avx2 sse2";
  return __builtin_cpu_supports("avx512vnni") ? "avx512_vnni avx512 avx2 sse2" : "avx512 avx2 sse2";
#else
  return "neon";
#endif
}
