// Warp matrix functions for the host shim. Lane 0 holds each fragment and does the work.
#pragma once

#include <cassert>
#include <type_traits>

#include "cuda_fp16.h"
#include "cuda_runtime.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  static_assert(M == 16 && N == 16 && K == 16);
  float entries[16][16];
};

template <class Body>
void each_entry(Body body) {
  if (threadIdx.x % shim::kWarp != 0) return;
  for (int row = 0; row < 16; ++row)
    for (int column = 0; column < 16; ++column) body(row, column);
}

// NVIDIA requires 32-byte aligned matrices, with rows a multiple of 16 bytes apart.
template <class T>
void check_alignment(const T* memory, unsigned stride) {
  assert(reinterpret_cast<uintptr_t>(memory) % 32 == 0 && stride * sizeof(T) % 16 == 0);
}

template <class Fragment>
void fill_fragment(Fragment& fragment, float value) {
  each_entry([&](int r, int c) { fragment.entries[r][c] = value; });
}

template <class Use, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, __half, Layout>& fragment, const __half* memory, unsigned stride) {
  check_alignment(memory, stride);
  each_entry([&](int r, int c) {
    fragment.entries[r][c] = __half2float(memory[std::is_same_v<Layout, row_major> ? r * stride + c : c * stride + r]);
  });
}

template <class Sum, class A, class B>
void mma_sync(Sum& result, const A& a, const B& b, const Sum& addend) {
  each_entry([&](int r, int c) {
    float sum = addend.entries[r][c];
    for (int k = 0; k < 16; ++k) sum += a.entries[r][k] * b.entries[k][c];
    result.entries[r][c] = sum;
  });
}

template <class Fragment>
void store_matrix_sync(float* memory, const Fragment& fragment, unsigned stride, layout_t layout) {
  check_alignment(memory, stride);
  each_entry([&](int r, int c) {
    memory[layout == mem_row_major ? r * stride + c : c * stride + r] = fragment.entries[r][c];
  });
}

}  // namespace nvcuda::wmma
