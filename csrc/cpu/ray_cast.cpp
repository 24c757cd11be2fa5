// Finds each ray's hit: first among the near candidates, with a line in each lane, then down the sorted groups,
// with a source in each lane. Both loops are bound by the caches, which shapes their order.
#include <limits>

#include "../common/rays.h"
#include "simd.h"

namespace tg {

constexpr int kCacheLine = 64;

template <class T>
using Bits = Vector<BitsOf<T>>;

template <class T>
TG_ANYWHERE Vector<T> with_slot(Vector<T> score, int slot) {
#if defined(__AVX512F__)
  // GCC does not fuse the two operations.
  const auto mask = __m512i(broadcast<BitsOf<T>>(-kSlots)), low = __m512i(broadcast<BitsOf<T>>(slot));
  return Vector<T>(_mm512_ternarylogic_epi32(__m512i(score), mask, low, 0xea));
#else
  return Vector<T>((Bits<T>(score) & -kSlots) | slot);
#endif
}

// Until `Rays::read`, a leader's score keeps its slot, and its candidate is the place of its run in the list.
template <class T>
static void cast_near(const CastArgs& args, int64_t chunk, int64_t source) {
  const T* projections = args.table.projections.as<T>().row(chunk);
  const int32_t* candidates = args.near.candidates.row(source);
  const T* weights = args.near.weights.as<T>().row(source);
  const int size = args.near.sizes[source];
  Leaders<T>& leaders = args.leaders_of<T>(chunk, source);

  for (int left = 0; left < kChunkLines; left += kLanes<T>) {
    const Vector<T> origin = load(args.origin<T>(chunk, source) + left);
    Bits<T> best[2] = {}, best_run[2] = {};
    for (int run = 0; run < size; run += kSlots) {
      Vector<T> highest{}, lowest{};
      // The next source's list.
      __builtin_prefetch(candidates + args.near.candidates.columns + run);
      __builtin_prefetch(weights + args.near.candidates.columns + run);
      TG_UNROLL
      for (int e = 0; e < kSlots; ++e) {
        const auto offset = load(projections + left + int64_t{candidates[run + e]} * kChunkLines) - origin;
        const auto score = with_slot<T>(offset * weights[run + e], kSlots - 1 - e);
        highest = greater(highest, score);
        lowest = lesser(lowest, score);
      }
      const Bits<T> found[2] = {Bits<T>(highest), Bits<T>(lowest) & std::numeric_limits<BitsOf<T>>::max()};
      for (int side = 0; side < 2; ++side) {
        const auto better = found[side] > (best[side] | (kSlots - 1));
        best[side] = better ? found[side] : best[side];
        best_run[side] = better ? broadcast<BitsOf<T>>(run) : best_run[side];
      }
    }
    for (int side = 0; side < 2; ++side) {
      store(leaders.scores[side] + left, Vector<T>(best[side]));
      store(leaders.candidates[side] + left, best_run[side]);
    }
  }
}

// All the sources use one chunk of projections while it is in cache.
template <class T>
static void cast_near_chunk(const CastArgs& args, int64_t chunk) {
  // Memory delivers in order several times faster than on demand.
  if (args.hits.rows * args.near.sizes[0] > 8 * args.table.points()) {
    const volatile T* projections = args.table.projections.as<T>().row(chunk);
    for (int64_t i = 0; i < args.table.projections.columns; i += kCacheLine / sizeof(T))
      static_cast<void>(projections[i]);
  }
  for (int64_t source = 0; source < args.hits.rows; ++source) cast_near<T>(args, chunk, source);
}

// The rays of one tile of sources along a batch of lines.
template <class T>
class Rays {
 public:
  static constexpr int kLines = 2048 / sizeof(T);

  Rays(const CastArgs& args, int64_t tile, int64_t batch)
      : args_(args),
        tile_(tile),
        first_line_(batch * kLines),
        lines_(static_cast<int>(lesser<int64_t>(kLines, args.table.lines() - first_line_))),
        upcoming_(args.weights.as<T>().row(tile)) {}

  void read() {
    for (int top = 0; top < lines_; top += kChunkLines)
      for (int lane = 0; lane < kTileSources; ++lane) {
        const int64_t chunk = (first_line_ + top) / kChunkLines, source = tile_ * kTileSources + lane;
        const Leaders<T>& leaders = args_.leaders_of<T>(chunk, source);
        const T* origin = args_.origin<T>(chunk, source);
        const int32_t* near = args_.near.candidates.row(source);
        for (int line = 0; line < kChunkLines; ++line) {
          origins_[top + line][lane] = origin[line];
          for (int side = 0; side < 2; ++side) {
            const auto score = bit_cast<BitsOf<T>>(leaders.scores[side][line]);
            const int32_t candidate = near[leaders.candidates[side][line] + (~score & (kSlots - 1))];
            scores_[side][top + line][lane] = score & -kSlots;
            candidates_[side][top + line][lane] = score < kSlots ? -1 : candidate;
          }
        }
      }
    for (int v = 0; v < kVectors; ++v) {
      Bits<T> weakest = load(scores_[0][0] + v * kLanes<T>);
      for (int side = 0; side < 2; ++side)
        for (int line = 0; line < lines_; ++line) weakest = lesser(weakest, load(scores_[side][line] + v * kLanes<T>));
      weakest_[v] = Vector<T>(weakest);
    }
  }

  void write() const {
    for (int top = 0; top < lines_; top += kChunkLines)
      for (int side = 0; side < 2; ++side)
        for (int lane = 0; lane < kTileSources; ++lane)
          for (int line = top; line < top + kChunkLines; ++line)
            args_.report(tile_ * kTileSources + lane, side, first_line_ + line, candidates_[side][line][lane]);
    __atomic_fetch_add(args_.deep_records.data, deep_records_, __ATOMIC_RELAXED);
  }

  // Rays advance a level at a time, so the loop has no branch to mispredict and can fetch its records early.
  template <int side>
  void walk(int64_t group) {
    const SortedLines& table = args_.table;
    const int64_t first_member = group * table.group_size(), group_weights = table.group_size() * kTileSources;
    const T* weights = args_.weights.as<T>().row(tile_) + group * group_weights;
    const T *upcoming = greater(upcoming_, weights + group_weights), *horizon = weights + 3 * group_weights;
    Vector<T> heaviest[kVectors], ceilings[kVectors];
    uint32_t reachable = 0;
    for (int v = 0; v < kVectors; ++v) {
      heaviest[v] = load(args_.group_weights.as<T>().row(tile_) + group * kTileSources + v * kLanes<T>);
      for (int lane = 0; lane < kLanes<T>; ++lane) ceilings[v][lane] = score_ceiling<T>(heaviest[v][lane]);
      reachable |= at_most(weakest_[v], ceilings[v]);
    }
    if (!reachable) return;
    const auto may_win = [&](int64_t line, T projection) {
      uint32_t any = 0;
      TG_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto gain = ahead<side>(projection, load(origins_[line] + v * kLanes<T>));
        const auto best = Vector<T>(load(scores_[side][line] + v * kLanes<T>));
        any |=
            at_most(greater(best, broadcast(std::numeric_limits<T>::min())), lesser(gain * heaviest[v], ceilings[v]));
      }
      return any != 0;
    };

    const int64_t descent = side == 0 ? -table.lines() : table.lines();
    const Record<T>* records = table.level<T>(group, side == 0 ? table.levels() - 1 : 0) + first_line_;
    const T* extents = table.extent<T>(group, side) + first_line_;
    int64_t active[kLines], count = 0;
    for (int64_t line = 0; line < lines_; ++line) {
      active[count] = line;
      count += may_win(line, extents[line]);
    }
    constexpr int64_t lead = 32;
    for (int64_t a = 0; a < lesser(lead, count); ++a) __builtin_prefetch(records + active[a]);
    // The last level's `beyond` ends every walk.
    for (; count > 0; records += descent) {
      int64_t remaining = 0;
      for (int64_t a = 0; a < count; ++a) {
        const int64_t line = active[a];
        __builtin_prefetch(records + active[lesser(a + lead, count - 1)]);
        __builtin_prefetch(upcoming, 0, 2);
        __builtin_prefetch(upcoming + kCacheLine / sizeof(T), 0, 2);
        upcoming = lesser(upcoming + 2 * kCacheLine / sizeof(T), horizon);
        score_record<side>(records[line], line, weights, first_member);
        active[remaining] = line;
        const bool goes_on = may_win(line, records[line].beyond[side]);
        __builtin_prefetch(records + line + (-int64_t{goes_on & (remaining < lead)} & descent));
        remaining += goes_on;
      }
      count = remaining;
      deep_records_ += count;
    }
    upcoming_ = upcoming;
  }

 private:
  static constexpr int kVectors = kTileSources / kLanes<T>;

  template <int side>
  static Vector<T> ahead(T projection, Vector<T> origin) {
    return side == 0 ? projection - origin : origin - projection;
  }

  template <int side>
  TG_ANYWHERE void score_record(const Record<T>& record, int64_t line, const T* weights, int64_t first_member) {
    constexpr int together = kVectors < 4 ? kVectors : 4;
    for (int left = 0; left < kTileSources; left += together * kLanes<T>) {
      Vector<T> highest[together] = {};
      TG_UNROLL
      for (int e = 0; e < kRecordEntries; ++e) {
        const T* row = weights + int64_t{record.members[e]} * kTileSources;
        TG_UNROLL
        for (int v = 0; v < together; ++v) {
          const int lane = left + v * kLanes<T>;
          const auto score = ahead<side>(record.projections[e], load(origins_[line] + lane)) * load(row + lane);
          highest[v] = greater(highest[v], with_slot<T>(score, kRecordEntries - 1 - e));
        }
      }
      TG_UNROLL
      for (int v = 0; v < together; ++v) {
        BitsOf<T>*scores = scores_[side][line] + left + v * kLanes<T>,
        *candidates = candidates_[side][line] + left + v * kLanes<T>;
        const Bits<T> score = Bits<T>(highest[v]) & -kSlots, best = load(scores), leader = load(candidates);
        const Bits<T> found =
            look_up(record.members, ~Bits<T>(highest[v]) & (kRecordEntries - 1)) + static_cast<BitsOf<T>>(first_member);
        // A lower candidate also wins a tie.
        store(candidates, score > (found < leader ? best - 1 : best) ? found : leader);
        store(scores, greater(score, best));
      }
    }
  }

  const CastArgs& args_;
  const int64_t tile_, first_line_;
  const int lines_;
  int64_t deep_records_ = 0;
  const T* upcoming_;            // the weights of later groups are fetched from here, a little with each record
  Vector<T> weakest_[kVectors];  // each source's lowest score after the near lists
  alignas(kCacheLine) T origins_[kLines][kTileSources];
  alignas(kCacheLine) BitsOf<T> scores_[2][kLines][kTileSources];
  alignas(kCacheLine) BitsOf<T> candidates_[2][kLines][kTileSources];
};

template <class T>
static void cast(const CastArgs& args, Context& context) {
  parallel_for(context, args.table.chunks(), 1, [&](int64_t chunk) { cast_near_chunk<T>(args, chunk); });
  // Consecutive tasks share their records.
  const int64_t tiles = args.weights.rows;
  parallel_for(context, tiles * ceil_div(args.table.lines(), Rays<T>::kLines), 1, [&](int64_t task) {
    Rays<T> rays(args, task % tiles, task / tiles);
    rays.read();
    for (int64_t group = 0; group < args.table.groups(); ++group) {
      rays.template walk<0>(group);
      rays.template walk<1>(group);
    }
    rays.write();
  });
}

TG_KERNEL(cast_rays, CastArgs) { TG_FOR_KIND(args.weights, cast, args, context); }

}  // namespace tg
