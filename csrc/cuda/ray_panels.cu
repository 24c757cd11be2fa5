// Projections onto lines and weights from sources. Both run every point against panels of vectors.
// Plain multiply-adds in the order of the coordinates give the CPU's bits, whatever torch's TF32 setting.
#include "../common/rays.h"

namespace tg {

constexpr int kPanelThreads = 256, kThreadRows = 8, kDepth = 16;
constexpr int kBlockRows = kPanelThreads / kPanel * kThreadRows;

// Rows past the last point repeat its projections and weigh nothing.
template <class T, bool weights>
__global__ void __launch_bounds__(kPanelThreads) panel_kernel(PanelArgs args) {
  constexpr int panel = kPanel, height = kBlockRows;
  // The padding spreads the transposing stores over the banks and keeps the loads 16-byte aligned.
  __align__(16) __shared__ T points[kDepth][height + 4];
  __shared__ T columns[kDepth][panel];
  const int64_t width = args.points.columns, rows = args.padded_points<weights>();
  const int64_t p = blockIdx.x % args.panels.rows, first_row = blockIdx.x / args.panels.rows * height;
  const int lane = threadIdx.x % panel, top = threadIdx.x / panel * kThreadRows;

  T sums[kThreadRows] = {};
  for (int64_t first = 0; first < width; first += kDepth) {
    const int depth = static_cast<int>(lesser<int64_t>(kDepth, width - first));
    for (int i = threadIdx.x; i < kDepth * height; i += kPanelThreads)
      if (i % kDepth < depth)
        points[i % kDepth][i / kDepth] =
            args.points.as<T>().row(lesser(first_row + i / kDepth, args.points.rows - 1))[first + i % kDepth];
    for (int i = threadIdx.x; i < depth * panel; i += kPanelThreads)
      columns[i / panel][i % panel] = args.panels.as<T>().row(p)[first * panel + i];
    __syncthreads();
    for (int d = 0; d < depth; ++d) {
      const T b = columns[d][lane];
      TG_UNROLL
      for (int r = 0; r < kThreadRows; ++r) {
        const T a = points[d][top + r];
        sums[r] = weights ? std::fma(a - b, a - b, sums[r]) : std::fma(a, b, sums[r]);
      }
    }
    __syncthreads();
  }
  TG_UNROLL
  for (int r = 0; r < kThreadRows; ++r) {
    const int64_t row = first_row + top + r;
    if (weights) sums[r] = row < args.points.rows && sums[r] > kCoincident<T> ? 1 / sums[r] : 0;
    if (row < rows) *args.product<T, weights>(p, lane, row) = sums[r];
  }
}

template <bool weights>
void run_panels(const PanelArgs& args, Context& context) {
  const int64_t blocks = args.panels.rows * ceil_div(args.padded_points<weights>(), kBlockRows);
  const auto kernel = args.points.kind == Kind::float64 ? panel_kernel<double, weights> : panel_kernel<float, weights>;
  launch(context, kernel, blocks, kPanelThreads, args);
}

TG_KERNEL(project_points, PanelArgs) { run_panels<false>(args, context); }

TG_KERNEL(weigh_points, PanelArgs) { run_panels<true>(args, context); }

}  // namespace tg
