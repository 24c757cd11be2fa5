// When each simplex of landmarks first has a witness: the least relaxation by which some point's distance to the
// simplex's farthest vertex exceeds its distance to the nearest landmark outside the simplex.
#include "runtime.h"

namespace tg {

constexpr int kMostLandmarks = 128;

struct WitnessArgs {
  Array<double> distances;  // [draws][witnesses][landmarks]
  int64_t landmarks;
  Array<double> limits;  // by draw: the largest relaxation of interest
  // By draw, infinite on entry. The simplex a > b > c is at C(a, 3) + C(b, 2) + c, and an edge at C(a, 2) + b.
  Array<double> vertices, edges, triangles;
};

TG_DEVICE void witness(const WitnessArgs& args, int64_t draw, const double* distances) {
  int nearest[3] = {-1, -1, -1};
  double least[3] = {INFINITY, INFINITY, INFINITY};
  for (int l = 0; l < args.landmarks; ++l) {
    if (distances[l] >= least[2]) continue;
    int id = l;
    double distance = distances[l];
    TG_UNROLL
    for (int rank = 0; rank < 3; ++rank) {
      const bool moves = distance < least[rank];
      const int other = nearest[rank];
      const double farther = greater(distance, least[rank]);
      nearest[rank] = moves ? id : other, least[rank] = lesser(distance, least[rank]);
      id = moves ? other : id, distance = farther;
    }
  }
  const double limit = args.limits[draw];
  uint8_t close[kMostLandmarks];
  int count = 0;
  for (int l = 0; l < args.landmarks; ++l)
    if (distances[l] - least[2] <= limit) close[count++] = static_cast<uint8_t>(l);

  const auto offer = [&](double* time, int a, int b, int c) {
    const auto inside = [&](int l) { return l == a || l == b || l == c; };
    const double outside = !inside(nearest[0]) ? least[0] : !inside(nearest[1]) ? least[1] : least[2];
    const double relaxation = greater(greater(greater(distances[a], distances[b]), distances[c]) - outside, 0.0);
    // As integers, numbers that are not negative keep their order.
    if (relaxation <= limit)
      atomic_min(reinterpret_cast<unsigned long long*>(time), bit_cast<unsigned long long>(relaxation));
  };
  for (int i = 0; i < count; ++i) {
    const int a = close[i];
    offer(args.vertices.row(draw) + a, a, a, a);
    for (int j = 0; j < i; ++j) {
      const int b = close[j];
      offer(args.edges.row(draw) + a * (a - 1) / 2 + b, a, b, b);
      double* triangles = args.triangles.row(draw) + a * (a - 1) * (a - 2) / 6 + b * (b - 1) / 2;
      for (int k = 0; k < j; ++k) offer(triangles + close[k], a, b, close[k]);
    }
  }
}

TG_KERNEL(witness_simplices, WitnessArgs) {
  const int64_t witnesses = args.distances.columns / args.landmarks;
  parallel_for(context, args.distances.rows * witnesses, 2048, [=] TG_LAMBDA(int64_t task) {
    witness(args, task / witnesses, args.distances.data + task * args.landmarks);
  });
}

}  // namespace tg
