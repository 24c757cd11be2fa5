// Moves each source's highest weights into its near list. A block takes a tile: each lane is a source, and the
// warps divide the candidates.
#include "../common/rays.h"

namespace tg {

constexpr int kNearWarps = 16;

struct Share {
  int before, total;
};

// Sums a lane's count over the warps.
TG_DEVICE Share share_count(int count) {
  __shared__ int counts[kNearWarps][kWarp];
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  counts[warp][lane] = count;
  __syncthreads();
  Share share{0, 0};
  for (int other = 0; other < kNearWarps; ++other) {
    share.before += other < warp ? counts[other][lane] : 0;
    share.total += counts[other][lane];
  }
  __syncthreads();
  return share;
}

template <class T>
__global__ void __launch_bounds__(kNearWarps* kWarp) near_kernel(NearArgs args) {
  static_assert(kTileSources == kWarp);
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int64_t source = int64_t{blockIdx.x} * kTileSources + lane, points = args.points();
  T* weights = args.weights.as<T>().row(blockIdx.x) + lane;
  const auto count_above = [&](T threshold, int64_t first, int64_t last, int64_t stride) {
    int count = 0;
    for (int64_t j = first; j < last; j += stride) count += weights[j * kTileSources] > threshold;
    return share_count(count);
  };

  BitsOf<T> bits = 0;
  for (int bit = 0; args.wanted < points && bit < kThresholdBits<T>; ++bit) {
    const BitsOf<T> trial = bits | BitsOf<T>{1} << (8 * sizeof(T) - 2 - bit);
    const int above = count_above(bit_cast<T>(trial), warp * args.stride(), points, kNearWarps * args.stride()).total;
    if (above >= args.wanted / args.stride()) bits = trial;
  }
  const T threshold = bit_cast<T>(bits);
  const int64_t first = points * warp / kNearWarps, last = points * (warp + 1) / kNearWarps;
  const Share share = count_above(threshold, first, last, 1);
  const int capacity = static_cast<int>(args.near.candidates.columns);
  int slot = share.before;
  for (int64_t j = first; j < last && slot < capacity; ++j) {
    T& weight = weights[j * kTileSources];
    if (weight <= threshold) continue;
    args.near.candidates.row(source)[slot] = static_cast<int32_t>(j);
    args.near.weights.as<T>().row(source)[slot++] = weight;
    weight = 0;
  }
  if (warp == 0) pad_near_list<T>(args.near, source, lesser(share.total, capacity));
  __syncthreads();

  const int64_t group_size = points / args.groups();
  for (int64_t group = warp; group < args.groups(); group += kNearWarps) {
    T highest = 0;
    for (int64_t j = group * group_size; j < (group + 1) * group_size; ++j)
      highest = greater(highest, weights[j * kTileSources]);
    args.group_weights.as<T>().row(blockIdx.x)[group * kTileSources + lane] = highest;
  }
}

TG_KERNEL(split_near, NearArgs) {
  const auto kernel = args.weights.kind == Kind::float64 ? near_kernel<double> : near_kernel<float>;
  launch(context, kernel, args.weights.rows, kNearWarps * kWarp, args);
}

}  // namespace tg
