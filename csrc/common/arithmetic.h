// Small helpers for every device.
#pragma once

#include <cstdint>

namespace tg {

template <class T>
TG_ANYWHERE T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
TG_ANYWHERE T greater(T a, T b) {
  return a > b ? a : b;
}

TG_ANYWHERE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <class To, class From>
TG_ANYWHERE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

TG_ANYWHERE void add_row(int32_t* __restrict__ sums, const int32_t* __restrict__ values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += values[i];
}

// Integers that sort as the floats do.
TG_ANYWHERE uint32_t sortable_bits(float value) {
  const uint32_t bits = bit_cast<uint32_t>(value);
  return bits ^ (bits >> 31 ? ~0u : 1u << 31);
}

}  // namespace tg
