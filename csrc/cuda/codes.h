// CUDA codes are float16, for the tensor cores.
#pragma once

#include <cuda_fp16.h>

#include "../common/cloud.h"

namespace tg {

using Code = __half;

constexpr int kFragment = 16;

// Every code vector has about this length, so subnormal entries lose next to nothing.
constexpr double kCodeLength = 16384;

TG_DEVICE Code to_code(double value) { return __float2half_rn(static_cast<float>(value)); }
TG_DEVICE double from_code(Code code) { return __half2float(code); }
TG_ANYWHERE int64_t code_width(int64_t width) { return kFragment * ceil_div(width, kFragment); }

// A leaf is [width / 16][32 points][16], so each fragment is contiguous.
TG_DEVICE int64_t code_offset(int64_t point, int64_t d) {
  return (d / kFragment * kLeaf + point) * kFragment + d % kFragment;
}

// Tensor cores may truncate every term of a sum, so rounding grows with the width.
inline ErrorBounds code_errors(int64_t width) { return {0x1p-11 + 0x1p-17, 0x1p-21 + width * 0x1p-23}; }

}  // namespace tg
