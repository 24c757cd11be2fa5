// The edges inside components, one bit per pair. A node's row covers the members of its component before it.
#include "../common/distance.h"

namespace tg {

struct EdgeBits {
  Array<int32_t> positions;  // by node: its place among the nodes sorted by component
  Array<int32_t> starts;     // by position: where its component starts
  Array<int64_t> offsets;    // by position, and one more: the first word of its row
  Array<uint32_t> words;

  // Calls visit(other position) for each edge in a row.
  template <class Visit>
  TG_DEVICE void for_row(int64_t position, Visit visit) const {
    int64_t first = starts[position];
    for (int64_t word = offsets[position]; word < offsets[position + 1]; ++word, first += 32)
      for (uint32_t rest = words[word]; rest; rest &= rest - 1) visit(first + lowest_bit(rest));
  }
};

struct MarkArgs {
  EdgeBits bits;
  Array<int64_t> sources;
  Array<int32_t> targets;  // a row for each source; -1 for none
};

TG_KERNEL(mark_edges, MarkArgs) {
  const int64_t runs = ceil_div(args.targets.columns, kSerialRun);
  const int64_t grain = 1 + 65536 / lesser(kSerialRun, greater(args.targets.columns, int64_t{1}));
  parallel_for(context, args.targets.rows * runs, grain, [=] TG_LAMBDA(int64_t task) {
    const EdgeBits& bits = args.bits;
    const int32_t* targets = args.targets.row(task / runs);
    const int32_t source = bits.positions[args.sources[task / runs]], start = bits.starts[source];
    const int64_t first = task % runs * kSerialRun, last = lesser(first + kSerialRun, args.targets.columns);
    for (int64_t column = first; column < last; ++column) {
      if (targets[column] < 0) continue;
      const int32_t target = bits.positions[targets[column]];
      if (bits.starts[target] != start) continue;
      const int32_t earlier = lesser(source, target) - start;
      uint32_t* word = &bits.words[bits.offsets[greater(source, target)] + earlier / 32];
      const uint32_t bit = 1u << earlier % 32;
      if (!(atomic_load(word) & bit)) atomic_or(word, bit);
    }
  });
}

struct EdgeSumArgs {
  EdgeBits bits;
  Array<int32_t> values, sums;  // by position
};

TG_KERNEL(edge_sums, EdgeSumArgs) {
  parallel_for(context, args.sums.rows, 64, [=] TG_LAMBDA(int64_t position) {
    args.bits.for_row(position, [&](int64_t other) {
      add_row(args.sums.row(position), args.values.row(other), args.values.columns);
    });
  });
}

struct EdgeMomentArgs {
  EdgeBits bits;
  Reals points;
  Metric metric;
  Array<int64_t> nodes, copies;  // by position
  int64_t samples;               // a longer row is sampled evenly
  Array<double> moments;         // by position: its edges' number, sum and sum of squares, in scaled lengths
};

TG_KERNEL(edge_moments, EdgeMomentArgs) {
  parallel_for(context, args.moments.rows, 64, [=] TG_LAMBDA(int64_t position) {
    int64_t edges = 0, credit = 0;
    for (int64_t word = args.bits.offsets[position]; word < args.bits.offsets[position + 1]; ++word)
      edges += count_bits(args.bits.words[word]);
    const int64_t samples = lesser(args.samples, edges);
    double number = 0, sum = 0, squares = 0;
    args.bits.for_row(position, [&](int64_t other) {
      if ((credit += samples) < edges) return;
      credit -= edges;
      const double length =
          distance(args.points, args.nodes[position], args.points, args.nodes[other], args.metric) * args.metric.scale;
      const double weight = static_cast<double>(args.copies[position] * args.copies[other]) * edges / samples;
      number += weight;
      sum += weight * length;
      squares += weight * length * length;
    });
    args.moments.row(position)[0] = number;
    args.moments.row(position)[1] = sum;
    args.moments.row(position)[2] = squares;
  });
}

}  // namespace tg
