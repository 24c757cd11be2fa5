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

// A vector, or one row of a matrix. With `fixed` = 0 the dimension is read at run time.
template <int fixed>
TG_DEVICE void carry_row(const LaplacianArgs& args, int64_t node, int row, int64_t column) {
  constexpr int room = fixed ? fixed : kLargestDim;
  const int dim = fixed ? fixed : static_cast<int>(args.dim), size = args.matrices ? dim * dim : dim;
  const int64_t stride = args.x.columns;
  Lanes sums[room], half[room];
  for (int i = 0; i < dim; ++i) sums[i] = filled(0);
  for (int64_t edge = args.offsets[node]; edge < args.offsets[node + 1]; ++edge) {
    const double *q = args.links.row(edge), *values = args.x.row(int64_t{args.neighbors[edge]} * size) + column;
    for (int j = 0; j < dim; ++j) half[j] = load_lanes(values + j * stride) * (args.matrices ? q[row] : 1);
    if (args.matrices)
      for (int i = 1; i < dim; ++i)
        for (int j = 0; j < dim; ++j)
          half[j] = add_product(half[j], load_lanes(values + (i * dim + j) * stride), q[i * dim + row]);
    for (int i = 0; i < dim; ++i)
      for (int j = 0; j < dim; ++j) sums[j] = add_product(sums[j], half[i], q[i * dim + j]);
  }
  for (int j = 0; j < dim; ++j) args.finish(node, node * size + row * dim + j, column, sums[j]);
}

template <int fixed>
void carry(const LaplacianArgs& args, Context& context) {
  const int64_t run = lesser(kSerialRun, args.x.columns), runs = args.x.columns / run;
  parallel_for(
      context, args.diagonal.rows * runs, 64, TG_LAMBDA(int64_t task) {
        const int64_t node = task / runs, last = (task % runs + 1) * run;
        int64_t column = last - run;
        for (; fixed == 1 && column + 4 * kBatch <= last; column += 4 * kBatch) carry_numbers<4>(args, node, column);
        for (; column < last; column += kBatch) {
          if (fixed == 1) carry_numbers<1>(args, node, column);
          else
            for (int row = 0; row < (args.matrices ? args.dim : 1); ++row) carry_row<fixed>(args, node, row, column);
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
