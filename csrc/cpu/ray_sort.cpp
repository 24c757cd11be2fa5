// Sorts each group along each line. A sorting network handles one line per lane.
#include "../common/rays.h"
#include "simd.h"

namespace tg {

using Keys = uint32_t[kChunkLines];

static void order(Keys& low, Keys& high) {
  for (int lane = 0; lane < kChunkLines; lane += kLanes<uint32_t>) {
    const auto a = load(low + lane), b = load(high + lane);
    store(low + lane, lesser(a, b));
    store(high + lane, greater(a, b));
  }
}

// Batcher's odd-even merge sort of each run of `length` rows.
static void sort_runs(Keys* keys, int count, int length) {
  for (int merged = 1; merged < length; merged *= 2)
    for (int start = 0; start < count; start += 2 * merged)
      for (int gap = merged; gap > 0; gap /= 2)
        for (int first = gap % merged; first + gap < 2 * merged; first += 2 * gap)
          for (int i = start + first; i < start + first + gap; ++i) order(keys[i], keys[i + gap]);
}

template <class T>
static void sort_chunks(const SortedLines& table, Context& context) {
  const int size = table.group_size(), levels = table.levels();
  parallel_for(context, table.groups() * table.chunks(), 8, [&](int64_t task) {
    const int64_t group = task / table.chunks(), chunk = task % table.chunks(), first_line = chunk * kChunkLines;
    const T* projections = table.projections.as<T>().row(chunk) + group * size * kChunkLines;
    alignas(64) Keys keys[kLargestGroup];
    for (int member = 0; member < size; ++member)
      for (int line = 0; line < kChunkLines; ++line)
        keys[member][line] = sort_key(projections[member * kChunkLines + line], projections[line], member);
    sort_runs(keys, size, size);
    for (int rank = 0; rank < size; ++rank)
      for (int line = 0; line < kChunkLines; ++line) keys[rank][line] %= kLargestGroup;
    sort_runs(keys, size, kRecordEntries);

    T *highest = table.extent<T>(group, 0) + first_line, *lowest = table.extent<T>(group, 1) + first_line;
    for (int line = 0; line < kChunkLines; ++line) highest[line] = -kFarthest<T>, lowest[line] = kFarthest<T>;
    for (int level = 0; level < levels; ++level) {
      Record<T>* records = table.level<T>(group, level) + first_line;
      for (int line = 0; line < kChunkLines; ++line) {
        for (int e = 0; e < kRecordEntries; ++e) {
          const uint32_t member = keys[level * kRecordEntries + e][line];
          records[line].members[e] = static_cast<uint16_t>(member);
          records[line].projections[e] = projections[member * kChunkLines + line];
        }
        pass_record<0>(highest[line], records[line]);
      }
    }
    for (int level = levels - 1; level >= 0; --level) {
      Record<T>* records = table.level<T>(group, level) + first_line;
      for (int line = 0; line < kChunkLines; ++line) pass_record<1>(lowest[line], records[line]);
    }
  });
}

TG_KERNEL(sort_lines, SortedLines) { TG_FOR_KIND(args.projections, sort_chunks, args, context); }

}  // namespace tg
