// The SVD of many small matrices, by Jacobi rotations of their rows.
#include "../common/distance.h"

namespace tg {

// Each matrix is a range of rows, at least `kept` of them. Its first `kept` rows become its leading right singular
// vectors, completed to an orthonormal set if the rank is lower. Columns past `width` only follow the rotations,
// so an identity matrix there ends as the left singular vectors.
struct SingularArgs {
  Array<double> rows;
  Array<int64_t> offsets;
  int64_t width, kept;

  TG_DEVICE double dot(int64_t i, int64_t j) const {
    const double *a = rows.row(i), *b = rows.row(j);
    return ordered_sum(width, [=](int64_t d) { return a[d] * b[d]; });
  }

  TG_DEVICE void mix(int64_t i, int64_t j, double cosine, double sine) const {
    double* __restrict__ a = rows.row(i), * __restrict__ b = rows.row(j);
    for (int64_t d = 0; d < rows.columns; ++d) {
      const double first = a[d], second = b[d];
      a[d] = cosine * first - sine * second;
      b[d] = sine * first + cosine * second;
    }
  }

  // Rows whose squared length is at most `noise` count as zero.
  TG_DEVICE bool sweep(int64_t first, int64_t last, double noise) const {
    bool rotated = false;
    for (int64_t i = first; i < last; ++i)
      for (int64_t j = i + 1; j < last; ++j) {
        const double a = dot(i, i);
        if (a <= noise) break;
        const double b = dot(j, j), shared = dot(i, j);
        if (b <= noise || shared * shared <= 1e-26 * a * b) continue;
        const double half = (b - a) / 2,
                     tangent = shared / (half + copysign(sqrt(half * half + shared * shared), half));
        const double cosine = 1 / sqrt(1 + tangent * tangent);
        mix(i, j, cosine, cosine * tangent);
        rotated = true;
      }
    return rotated;
  }

  // Replaces a zero row by what the earlier rows leave of the coordinate axis that they cover least.
  TG_DEVICE void complete(int64_t first, int64_t i) const {
    int64_t axis = 0;
    double least = 2;
    for (int64_t d = 0; d < width; ++d) {
      double covered = 0;
      for (int64_t j = first; j < i; ++j) covered += rows.row(j)[d] * rows.row(j)[d];
      if (covered < least) least = covered, axis = d;
    }
    for (int64_t d = 0; d < width; ++d) {
      double left = d == axis;
      for (int64_t j = first; j < i; ++j) left -= rows.row(j)[axis] * rows.row(j)[d];
      rows.row(i)[d] = left;
    }
  }
};

TG_KERNEL(singular_rows, SingularArgs) {
  parallel_for(context, args.offsets.rows - 1, 16, [=] TG_LAMBDA(int64_t matrix) {
    const int64_t first = args.offsets[matrix], last = args.offsets[matrix + 1];
    double noise = 0;
    for (int64_t i = first; i < last; ++i) noise += 1e-26 * args.dot(i, i);
    for (int sweeps = 0; sweeps < 60 && args.sweep(first, last, noise);) ++sweeps;
    for (int64_t i = first; i < first + args.kept; ++i) {
      int64_t longest = i;
      double most = args.dot(i, i);
      for (int64_t j = i + 1; j < last; ++j)
        if (const double length = args.dot(j, j); length > most) longest = j, most = length;
      if (longest != i) args.mix(i, longest, 0, 1);
      if (most <= noise) args.complete(first, i);
      const double scale = 1 / sqrt(args.dot(i, i));
      for (int64_t d = 0; d < args.width; ++d) args.rows.row(i)[d] *= scale;
    }
  });
}

}  // namespace tg
