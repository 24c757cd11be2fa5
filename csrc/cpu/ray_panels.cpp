// Projections onto lines and weights from sources. Both run every point against panels of vectors.
#include "../common/rays.h"
#include "simd.h"

namespace tg {

constexpr int64_t kBlockRows = 128;

// Rows past the last point repeat its projections and weigh nothing.
template <class T, bool weights>
static void run_panels(const PanelArgs& args, Context& context) {
  constexpr int vectors = 2, height = kAccumulators / vectors;
  const int64_t width = args.points.columns, rows = args.padded_points<weights>();
  const int64_t blocks = ceil_div(rows, kBlockRows), batch = 16;

  parallel_for(context, blocks * ceil_div(args.panels.rows, batch), 1, [&](int64_t task) {
    const int64_t first_row = task % blocks * kBlockRows, first_panel = task / blocks * batch;
    for (int64_t p = first_panel; p < lesser(first_panel + batch, args.panels.rows); ++p)
      for (int64_t top = first_row; top < lesser(first_row + kBlockRows, rows); top += height)
        for (int left = 0; left < kPanel; left += vectors * kLanes<T>) {
          const T* columns = args.panels.as<T>().row(p) + left;
          const T* points[height];
          Vector<T> sums[height][vectors];
          TG_UNROLL
          for (int r = 0; r < height; ++r) {
            points[r] = args.points.as<T>().row(lesser(top + r, args.points.rows - 1));
            TG_UNROLL
            for (int v = 0; v < vectors; ++v) sums[r][v] = Vector<T>{};
          }
          for (int64_t d = 0; d < width; ++d) {
            TG_UNROLL
            for (int r = 0; r < height; ++r) {
              TG_UNROLL
              for (int v = 0; v < vectors; ++v) {
                const auto a = broadcast(points[r][d]), b = load(columns + d * kPanel + v * kLanes<T>);
                sums[r][v] = weights ? multiply_add(a - b, a - b, sums[r][v]) : multiply_add(a, b, sums[r][v]);
              }
            }
          }
          TG_UNROLL
          for (int r = 0; r < height; ++r) {
            const T numerator = top + r < args.points.rows;
            TG_UNROLL
            for (int v = 0; v < vectors; ++v) {
              const auto sum = sums[r][v];
              store(args.product<T, weights>(p, left + v * kLanes<T>, top + r),
                    weights ? (sum > kCoincident<T> ? numerator / sum : Vector<T>{}) : sum);
            }
          }
        }
  });
}

TG_KERNEL(project_points, PanelArgs) {
  (args.points.kind == Kind::float64 ? run_panels<double, false> : run_panels<float, false>)(args, context);
}

TG_KERNEL(weigh_points, PanelArgs) {
  (args.points.kind == Kind::float64 ? run_panels<double, true> : run_panels<float, true>)(args, context);
}

}  // namespace tg
