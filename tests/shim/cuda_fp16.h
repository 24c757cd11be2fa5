// Half precision for the host shim.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

struct __half {
  uint16_t bits;
};

// Scaling by 2^-112 lines float32's exponents and subnormals up with float16's.
inline __half __float2half_rn(float value) {
  const float magnitude = fabsf(value), spacing = magnitude < 0x1p-14f ? 0x1p-24f : ldexpf(1, ilogbf(magnitude) - 10);
  const float shifted = rintf(magnitude / spacing) * spacing * 0x1p-112f;
  uint32_t bits;
  memcpy(&bits, &shifted, sizeof bits);
  return {static_cast<uint16_t>(bits >> 13 | std::signbit(value) << 15)};
}

inline float __half2float(__half value) {
  const uint32_t bits = (value.bits & 0x7fffu) << 13 | (value.bits & 0x8000u) << 16;
  float shifted;
  memcpy(&shifted, &bits, sizeof bits);
  return shifted * 0x1p112f;
}
