// 3 x 3 geometry in float64. V is one number on the GPU and a vector of them on the CPU, so nothing here branches
// on a value.
#pragma once

#include "lanes.h"

namespace tg {

using V = Lanes;

struct Vec3 {
  V x, y, z;
};

TG_DEVICE Vec3 operator+(const Vec3& a, const Vec3& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
TG_DEVICE Vec3 operator*(const Vec3& a, V s) { return {a.x * s, a.y * s, a.z * s}; }
TG_DEVICE V dot(const Vec3& a, const Vec3& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

TG_DEVICE Vec3 cross(const Vec3& a, const Vec3& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// By rows.
struct Mat3 {
  Vec3 x, y, z;
};

TG_DEVICE Mat3 operator+(const Mat3& a, const Mat3& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
TG_DEVICE Mat3 operator*(const Mat3& a, V s) { return {a.x * s, a.y * s, a.z * s}; }
TG_DEVICE Vec3 operator*(const Vec3& a, const Mat3& b) { return b.x * a.x + b.y * a.y + b.z * a.z; }
TG_DEVICE Mat3 operator*(const Mat3& a, const Mat3& b) { return {a.x * b, a.y * b, a.z * b}; }
TG_DEVICE V dot(const Mat3& a, const Mat3& b) { return dot(a.x, b.x) + dot(a.y, b.y) + dot(a.z, b.z); }
TG_DEVICE Mat3 cofactors(const Mat3& a) { return {cross(a.y, a.z), cross(a.z, a.x), cross(a.x, a.y)}; }

TG_DEVICE Mat3 transposed(const Mat3& a) {
  return {{a.x.x, a.y.x, a.z.x}, {a.x.y, a.y.y, a.z.y}, {a.x.z, a.y.z, a.z.z}};
}

// One over the largest entry, or 1 for a zero matrix.
TG_DEVICE V inverse_scale(const Mat3& a) {
  const auto size = [](V value) { return greater(value, -value); };
  const auto largest = [&](const Vec3& row) { return greater(greater(size(row.x), size(row.y)), size(row.z)); };
  const V scale = greater(greater(largest(a.x), largest(a.y)), largest(a.z));
  return 1 / (scale > 1e-300 ? scale : filled(1));
}

struct Quaternion {
  V w;
  Vec3 v;
};

// The rotation nearest to m, whose entries are of ordinary size. Its quaternion is the top eigenvector of a
// symmetric 4 x 4 matrix, and repeated squaring turns that matrix into the eigenvector's projector. Unlike an SVD,
// this needs no special case for repeated singular values, low rank or a negative determinant.
TG_DEVICE Quaternion nearest_quaternion(const Mat3& m) {
  const V shift = square_root(3 * dot(m, m)) + 1e-100;
  V p[4][4] = {{shift + m.x.x + m.y.y + m.z.z, m.z.y - m.y.z, m.x.z - m.z.x, m.y.x - m.x.y},
               {{}, shift + m.x.x - m.y.y - m.z.z, m.x.y + m.y.x, m.x.z + m.z.x},
               {{}, {}, shift - m.x.x + m.y.y - m.z.z, m.y.z + m.z.y},
               {{}, {}, {}, shift - m.x.x - m.y.y + m.z.z}};
  V trace = 4 * shift;
  for (int round = 0; round < 60; ++round) {
    const V scale = 1 / trace;
    V q[4][4];
    TG_UNROLL
    for (int i = 0; i < 16; ++i) q[i / 4][i % 4] = (i / 4 <= i % 4 ? p[i / 4][i % 4] : p[i % 4][i / 4]) * scale;
    TG_UNROLL
    for (int i = 0; i < 16; ++i) {
      const V *a = q[i / 4], *b = q[i % 4];
      if (i / 4 <= i % 4) p[i / 4][i % 4] = (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3]);
    }
    trace = (p[0][0] + p[1][1]) + (p[2][2] + p[3][3]);
    if (!any_at_most(trace, 1 - 1e-9)) break;
  }
  V best = p[0][0], column[4] = {p[0][0], p[0][1], p[0][2], p[0][3]};
  TG_UNROLL
  for (int i = 1; i < 4; ++i) {
    TG_UNROLL
    for (int j = 0; j < 4; ++j) column[j] = p[i][i] > best ? (j < i ? p[j][i] : p[i][j]) : column[j];
    best = greater(best, p[i][i]);
  }
  const Vec3 v{column[1], column[2], column[3]};
  const V scale = (column[0] < 0 ? filled(-1) : filled(1)) / square_root(column[0] * column[0] + dot(v, v));
  return {column[0] * scale, v * scale};
}

TG_DEVICE Mat3 rotation_matrix(const Quaternion& q) {
  const V w = q.w, x = q.v.x, y = q.v.y, z = q.v.z;
  return {{1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)},
          {2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)},
          {2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)}};
}

// Turns a gradient for a small turn of r, the rotation nearest to m, into the gradient for m. The matrix that it
// inverts has the eigenvalues s_i + s_j, for the singular values s of m. Their product is at least 8 if det(m) is 1, so
// the floor affects only a singular m.
TG_DEVICE Mat3 pull_back_turn(const Mat3& m, const Mat3& r, const Vec3& turn) {
  const Mat3 s = transposed(r) * m;
  const Mat3 sums{{s.y.y + s.z.z, -s.x.y, -s.x.z}, {-s.x.y, s.x.x + s.z.z, -s.y.z}, {-s.x.z, -s.y.z, s.x.x + s.y.y}};
  const Mat3 adjugate = cofactors(sums);
  const Vec3 y = turn * adjugate * (1 / greater(dot(sums.x, adjugate.x), filled(1)));
  return {cross(r.x, y), cross(r.y, y), cross(r.z, y)};
}

// Matrices are rows of 9 numbers, or of 8 with a last entry of 1. Lanes past the end repeat the last row.
template <class T>
TG_DEVICE Mat3 read_matrices(const Array<T>& rows, int64_t first) {
  const auto entry = [&](int index) {
    return index < rows.columns
               ? each_lane([&](int lane) { return rows.row(lesser(first + lane, rows.rows - 1))[index]; })
               : filled(1);
  };
  return {{entry(0), entry(1), entry(2)}, {entry(3), entry(4), entry(5)}, {entry(6), entry(7), entry(8)}};
}

template <class T>
TG_DEVICE void write_column(const Array<T>& rows, int64_t first, int column, V values) {
  for (int lane = 0; lane < kBatch && first + lane < rows.rows && column < rows.columns; ++lane)
    rows.row(first + lane)[column] = static_cast<T>(lane_of(values, lane));
}

template <class T>
TG_DEVICE void write_matrices(const Array<T>& rows, int64_t first, const Mat3& m) {
  const V entries[9] = {m.x.x, m.x.y, m.x.z, m.y.x, m.y.y, m.y.z, m.z.x, m.z.y, m.z.z};
  TG_UNROLL
  for (int index = 0; index < 9; ++index) write_column(rows, first, index, entries[index]);
}

}  // namespace tg
