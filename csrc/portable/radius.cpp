// Pairs at most a radius apart. A cloud joined with itself yields each pair once, for either of its points.
#include "../common/union_find.h"
#include "scan.h"

namespace tg {

Search open_search(Context& context, const SearchArgs& args, double radius) {
  Search search(args, args.first_leaf * kLeaf);
  search.pairs = args.self_join ? Pairs::upper : Pairs::all;
  open_rows(context, search, [=] TG_LAMBDA(int64_t) { return radius; });
  return search;
}

struct RadiusSumArgs {
  SearchArgs search;
  double radius;
  Array<int32_t> values, sums;  // by column id and by row id
  Array<int32_t> parents;       // optional disjoint sets, in which to unite each pair
};

TG_KERNEL(radius_sums, RadiusSumArgs) {
  const Search search = open_search(context, args.search, args.radius);
  const double radius = args.radius;
  const Array<int32_t> values = args.values, sums = args.sums, parents = args.parents;
  scan(context, search, [=] TG_LAMBDA(int64_t row, int64_t column, float estimate) {
    if (!search.within(row, column, estimate, radius)) return;
    const int64_t i = search.rows.ids[row], j = search.columns.ids[column];
    add_row(sums.row(i), values.row(j), values.columns);
    if (parents.data) unite(parents.data, i, j);
  });
}

struct RadiusPairArgs {
  SearchArgs search;
  double radius;
  Array<int64_t> cursors;  // by row id: where its next pair goes
  Array<int64_t> neighbors;
  Array<double> distances;
};

TG_KERNEL(radius_pairs, RadiusPairArgs) {
  const Search search = open_search(context, args.search, args.radius);
  const double radius = args.radius;
  const Array<int64_t> cursors = args.cursors, neighbors = args.neighbors;
  const Array<double> distances = args.distances;
  scan(context, search, [=] TG_LAMBDA(int64_t row, int64_t column, float) {
    const double length = search.exact(row, column);
    if (length > radius) return;
    const int64_t slot = cursors[search.rows.ids[row]]++;
    neighbors[slot] = search.columns.ids[column];
    distances[slot] = length;
  });
}

}  // namespace tg
