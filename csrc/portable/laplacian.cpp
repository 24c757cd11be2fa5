// One step of a polynomial in a Laplacian: previous = a * L x + b * x + c * previous, for a block of columns.
// Row i of L x is diagonal[i] * x_i less the sum of what each neighbour's value becomes when carried to i.
#include "lanes.h"

namespace tg {

constexpr int kLargestDim = 32;

struct LaplacianArgs {
  Array<int64_t> offsets;
  Array<int32_t> neighbors;
  Array<double> diagonal;
  Array<double> links;  // by edge: a weight, or a dim x dim connection Q
  int64_t dim;
  int64_t matrices;           // values are matrices, carried as Q^T S Q, and not vectors, carried as Q^T v
  Array<double> x, previous;  // [nodes * values][columns], with columns a multiple of 8
  double a, b, c;

  TG_DEVICE void finish(int64_t node, int64_t row, int64_t column, Lanes carried) const {
    Lanes result = load_lanes(x.row(row) + column) * (a * diagonal[node] + b) - carried * a;
    if (c != 0) result += load_lanes(previous.row(row) + column) * c;
    store_lanes(previous.row(row) + column, result);
  }
};

template <int batches>
TG_DEVICE void carry_numbers(const LaplacianArgs& args, int64_t node, int64_t column) {
  Lanes sums[batches] = {};
  for (int64_t edge = args.offsets[node]; edge < args.offsets[node + 1]; ++edge) {
    const double* values = args.x.row(args.neighbors[edge]) + column;
    TG_UNROLL
    for (int i = 0; i < batches; ++i) sums[i] = add_product(sums[i], load_lanes(values + i * kBatch), args.links[edge]);
  }
  TG_UNROLL
  for (int i = 0; i < batches; ++i) args.finish(node, node, column + i * kBatch, sums[i]);
}

// A vector, or `height` rows of a matrix from `top`. With `fixed` = 0 the dimension is read at run time.
template <int fixed, int height, bool matrices>
TG_DEVICE void carry_rows(const LaplacianArgs& args, int64_t node, int top, int64_t column) {
  const int dim = fixed ? fixed : static_cast<int>(args.dim), size = matrices ? dim * dim : dim;
  const int64_t stride = args.x.columns;
  Lanes sums[height][fixed ? fixed : kLargestDim];
  for (int r = 0; r < height; ++r)
    for (int k = 0; k < dim; ++k) {
      sums[r][k] = filled(0);
      prefetch(args.previous.row(node * size + (top + r) * dim + k) + column);
    }
  for (int64_t edge = args.offsets[node]; edge < args.offsets[node + 1]; ++edge) {
    const double *q = args.links.row(edge), *values = args.x.row(int64_t{args.neighbors[edge]} * size) + column;
    const double* later =
        args.x.row(int64_t{args.neighbors[lesser(edge + 6, args.neighbors.rows - 1)]} * size) + column;
    for (int i = 0; top == 0 && i < size; ++i) prefetch(later + i * stride);
    for (int j = 0; j < dim; ++j) {
      Lanes half[height] = {};  // entries of column j of Q^T S
      if (!matrices) half[0] = load_lanes(values + j * stride);
      for (int i = 0; matrices && i < dim; ++i) {
        const Lanes value = load_lanes(values + (i * dim + j) * stride);
        for (int r = 0; r < height; ++r) half[r] = add_product(half[r], value, q[i * dim + top + r]);
      }
      for (int r = 0; r < height; ++r)
        for (int k = 0; k < dim; ++k) sums[r][k] = add_product(sums[r][k], half[r], q[j * dim + k]);
    }
  }
  for (int r = 0; r < height; ++r)
    for (int k = 0; k < dim; ++k) args.finish(node, node * size + (top + r) * dim + k, column, sums[r][k]);
}

// As many rows at once as divide the matrix and fit in registers.
template <int dim>
constexpr int kHeight = dim == 0 || dim == 7 ? 1
                        : dim <= 5           ? dim
                        : dim == 6           ? 3
                                             : 2;

template <int fixed>
void carry(const LaplacianArgs& args, Context& context) {
  const int64_t run = lesser(kSerialRun, args.x.columns), runs = args.x.columns / run;
  parallel_for(context, args.diagonal.rows * runs, 64, [=] TG_LAMBDA(int64_t task) {
    const int64_t node = task / runs, last = (task % runs + 1) * run;
    int64_t column = last - run;
    for (; fixed == 1 && column + 4 * kBatch <= last; column += 4 * kBatch) carry_numbers<4>(args, node, column);
    for (; column < last; column += kBatch) {
      if (fixed == 1) carry_numbers<1>(args, node, column);
      else if (!args.matrices) carry_rows<fixed, 1, false>(args, node, 0, column);
      else
        for (int top = 0; top < args.dim; top += kHeight<fixed>)
          carry_rows<fixed, kHeight<fixed>, true>(args, node, top, column);
    }
  });
}

TG_KERNEL(laplacian_step, LaplacianArgs) {
  using Carry = void (*)(const LaplacianArgs&, Context&);
  constexpr Carry unrolled[] = {carry<0>, carry<1>, carry<2>, carry<3>, carry<4>,
                                carry<5>, carry<6>, carry<7>, carry<8>};
  unrolled[args.dim <= 8 ? args.dim : 0](args, context);
}

}  // namespace tg
