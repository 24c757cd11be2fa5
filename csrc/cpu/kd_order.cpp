// Orders points so that every node of the complete tree over their leaves is compact.
#include <algorithm>

#include "../common/cloud.h"

namespace tg {

struct OrderArgs {
  Array<float> keys;
  Array<int32_t> tags;     // optional; takes precedence over the keys
  Array<uint64_t> ranked;  // [2, N] scratch
  Array<int64_t> ids;
};

constexpr int kMostAxes = 16;

// Judged from a sample of the node.
static int64_t widest_axis(const OrderArgs& args, int64_t first, int64_t last) {
  const int64_t axes = args.keys.columns, samples = last - first > 1024 ? 128 : kLeaf;
  const float* origin = args.keys.row(args.ids[first]);
  float sums[kMostAxes] = {}, squares[kMostAxes] = {};
  for (int64_t sample = 0; sample < samples; ++sample) {
    const float* key = args.keys.row(args.ids[first + sample * (last - first) / samples]);
    for (int64_t axis = 0; axis < axes; ++axis) {
      const float offset = key[axis] - origin[axis];
      sums[axis] += offset;
      squares[axis] += offset * offset;
    }
  }
  for (int64_t axis = 0; axis < axes; ++axis) squares[axis] -= sums[axis] * sums[axis] / samples;
  return std::max_element(squares, squares + axes) - squares;
}

// std::nth_element for distinct values, without a branch per element. That is several times faster on random keys.
static void select(uint64_t* first, uint64_t* middle, uint64_t* last, uint64_t* spare) {
  for (int budget = 48; last - first > 4 && budget > 0; --budget) {
    const int64_t count = last - first;
    const uint64_t a = first[count / 4], b = first[count / 2], c = first[count - 1 - count / 4];
    const uint64_t pivot = greater(lesser(a, b), lesser(greater(a, b), c));
    int64_t below = 0, above = 0;
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t value = first[i];
      first[below] = spare[above] = value;
      below += value < pivot;
      above += value >= pivot;
    }
    std::copy_n(spare, above, first + below);
    if (first + below == middle) return;
    (first + below < middle ? first : last) = first + below;
  }
  std::nth_element(first, middle, last);
}

static void split(const OrderArgs& args, int64_t first, int64_t middle, int64_t last) {
  const int64_t axis = widest_axis(args, first, last);
  if (args.tags.data) {
    // The ids are sorted by tag, so only the tag that straddles the middle needs splitting.
    const auto by_tag = [&](int64_t a, int64_t b) { return args.tags[a] < args.tags[b]; };
    const auto range = std::equal_range(&args.ids[first], args.ids.data + last, int64_t{args.ids[middle]}, by_tag);
    first = range.first - args.ids.data;
    last = range.second - args.ids.data;
  }
  uint64_t* ranked = args.ranked.row(0);
  for (int64_t p = first; p < last; ++p)
    ranked[p] = uint64_t{sortable_bits(args.keys.row(args.ids[p])[axis])} << 32 | args.ids[p];
  select(ranked + first, ranked + middle, ranked + last, args.ranked.row(1) + first);
  for (int64_t p = first; p < last; ++p) args.ids[p] = static_cast<uint32_t>(ranked[p]);
}

static void split_subtree(const OrderArgs& args, int64_t first, int64_t size, int64_t smallest) {
  if (size <= smallest) return;
  const int64_t middle = first + size / 2;
  if (middle < args.ids.rows) {
    split(args, first, middle, lesser(first + size, args.ids.rows));
    split_subtree(args, middle, size / 2, smallest);
  }
  split_subtree(args, first, size / 2, smallest);
}

TG_KERNEL(kd_order, OrderArgs) {
  int64_t size = kLeaf;
  while (size < args.ids.rows) size *= 2;
  // Go level by level until there is a subtree for every thread and some to spare.
  for (; size > kLeaf; size /= 2) {
    const int64_t nodes = ceil_div(args.ids.rows, size);
    const bool finish = nodes >= 8 * context.threads;
    parallel_for(context, nodes, 1 + 512 / size,
                 [&](int64_t node) { split_subtree(args, node * size, size, finish ? kLeaf : size / 2); });
    if (finish) return;
  }
}

}  // namespace tg
