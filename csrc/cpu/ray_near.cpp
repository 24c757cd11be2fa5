// Moves each source's highest weights into its near list. Lanes are sources.
#include "../common/rays.h"
#include "simd.h"

namespace tg {

template <class T>
static Vector<T> near_threshold(const NearArgs& args, const T* weights) {
  using Bits = BitsOf<T>;
  Vector<Bits> threshold{};
  if (args.wanted >= args.points()) return Vector<T>(threshold);
  // Neighbours in k-d order fall into different bins, so the bins' maxima hold most of the highest weights.
  constexpr int bins = 256;
  Vector<T> highest[bins] = {};
  const int64_t stride = args.stride(), points = args.points();
  for (int64_t j = 0, bin = 0; j < points; j += stride, bin = (bin + 1) % bins)
    highest[bin] = greater(highest[bin], load(weights + j * kTileSources));
  for (int bit = 0; bit < kThresholdBits<T>; ++bit) {
    const Vector<Bits> trial = threshold | Bits{1} << (8 * sizeof(T) - 2 - bit);
    Vector<Bits> above{};
    for (const Vector<T>& weight : highest) above -= weight > Vector<T>(trial);
    threshold = above >= static_cast<Bits>(args.wanted / stride) ? trial : threshold;
  }
  return Vector<T>(threshold);
}

template <class T>
static void split_tiles(const NearArgs& args, Context& context) {
  constexpr int lanes = kLanes<T>, vectors = kTileSources / lanes;
  const int64_t group_size = args.points() / args.groups(), capacity = args.near.candidates.columns;
  parallel_for(context, args.weights.rows, 1, [&](int64_t tile) {
    T* weights = args.weights.as<T>().row(tile);
    Vector<T> thresholds[vectors];
    for (int v = 0; v < vectors; ++v) thresholds[v] = near_threshold(args, weights + v * lanes);
    int sizes[kTileSources] = {};
    for (int64_t group = 0; group < args.groups(); ++group) {
      const int64_t first = group * group_size, last = first + group_size;
      for (int64_t j = first; j < last; ++j) {
        T* row = weights + j * kTileSources;
        uint32_t far = 0;
        for (int v = 0; v < vectors; ++v) far |= at_most(load(row + v * lanes), thresholds[v]) << v * lanes;
        for (uint32_t near = ~far; near; near &= near - 1) {
          const int lane = lowest_bit(near);
          if (sizes[lane] == capacity) continue;
          const int64_t source = tile * kTileSources + lane, slot = sizes[lane]++;
          args.near.candidates.row(source)[slot] = static_cast<int32_t>(j);
          args.near.weights.as<T>().row(source)[slot] = row[lane];
          row[lane] = 0;
        }
      }
      for (int left = 0; left < kTileSources; left += lanes) {
        Vector<T> highest{};
        for (int64_t j = first; j < last; ++j) highest = greater(highest, load(weights + j * kTileSources + left));
        store(args.group_weights.as<T>().row(tile) + group * kTileSources + left, highest);
      }
    }
    for (int lane = 0; lane < kTileSources; ++lane)
      pad_near_list<T>(args.near, tile * kTileSources + lane, sizes[lane]);
  });
}

TG_KERNEL(split_near, NearArgs) { TG_FOR_KIND(args.weights, split_tiles, args, context); }

}  // namespace tg
