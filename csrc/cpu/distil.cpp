// HDBSCAN (min_samples = 1, excess of mass, root not selectable) on a finished spanning tree.
#include <initializer_list>

#include "../common/union_find.h"

namespace tg {

// A node of the dendrogram: a point, or the merge made by an edge. Merges of equal length act as one.
struct Merge {
  double size;
  double large_children;  // those with at least min_size points
  double large_size;
  double departures;   // over the points of its cluster so far, the sum of the densities at which they leave
  double descendants;  // the best total stability of clusters below its cluster
  double if_split;     // the same, should this merge turn out to join several clusters
  int64_t parent;
  int64_t stable;  // as a cluster, it beats its descendants
};

struct DistilArgs {
  Array<int64_t> first, second;
  Array<double> lengths;  // ascending
  Array<int64_t> copies;  // by point
  int64_t min_size;
  Array<int32_t> parents;  // disjoint sets, each point alone on entry
  Array<int64_t> tops;     // scratch, by point
  Array<Merge> merges;     // scratch: the points, then the edges
  Array<bool> selected;    // by node: it lies in a selected cluster
};

TG_KERNEL(distil, DistilArgs) {
  const int64_t points = args.copies.rows, edges = args.lengths.rows, root = points + edges - 1;
  const auto length = [&](int64_t node) { return node < points ? -1.0 : args.lengths[node - points]; };
  const auto tied = [&](int64_t a, int64_t b) { return length(a) == length(b); };
  // Densities are relative to the longest edge, so the scale of the data cannot overflow them.
  const auto density = [&](int64_t node) { return length(root) / greater(length(node), 0.0); };

  for (int64_t point = 0; point < points; ++point) {
    args.merges[point] = {static_cast<double>(args.copies[point]), 0, 0, 0, 0, 0, -1, 0};
    args.tops[point] = point;
  }
  for (int64_t edge = 0; edge < edges; ++edge) {
    const int64_t node = points + edge;
    Merge& merge = args.merges[node] = {0, 0, 0, 0, 0, 0, -1, 0};
    for (const int64_t end : {args.first[edge], args.second[edge]}) {
      const int64_t below = args.tops[find_root(args.parents.data, static_cast<int32_t>(end))];
      Merge& child = args.merges[below];
      child.parent = node;
      merge.size += child.size;
      if (tied(below, node)) {
        merge.large_children += child.large_children;
        merge.large_size += child.large_size;
        merge.departures += child.departures;
        merge.descendants += child.descendants;
        merge.if_split += child.if_split;
      } else if (child.size >= args.min_size) {
        const bool continues = child.large_children == 1;
        const double departures = continues ? child.departures + (child.size - child.large_size) * density(below)
                                            : child.size * density(below);
        const double descendants = continues ? child.descendants : child.if_split;
        const double stability = departures - child.size * density(node);
        // The allowance keeps an exact tie from depending on the order of summation.
        child.stable = stability * (1 + 1e-12) >= descendants;
        merge.large_children += 1;
        merge.large_size += child.size;
        merge.departures += departures;
        merge.descendants += descendants;
        merge.if_split += greater(stability, descendants);
      }
    }
    unite(args.parents.data, args.first[edge], args.second[edge]);
    args.tops[find_root(args.parents.data, static_cast<int32_t>(args.first[edge]))] = node;
  }

  args.selected[root] = false;
  for (int64_t node = root - 1; node >= 0; --node) {
    Merge& merge = args.merges[node];
    const Merge& parent = args.merges[merge.parent];
    if (tied(node, merge.parent)) merge.large_children = parent.large_children;
    args.selected[node] = args.selected[merge.parent] || (merge.stable && parent.large_children > 1);
  }
}

}  // namespace tg
