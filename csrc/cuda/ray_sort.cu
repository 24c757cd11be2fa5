// Sorts each group along each line. A warp takes one group and one line.
#include "../common/rays.h"

namespace tg {

constexpr int kSortWarps = 4;

// Bitonic sort of each run of `length` keys.
TG_DEVICE void sort_runs(uint32_t* keys, int count, int length, int lane) {
  for (int merged = 1; merged < length; merged *= 2)
    for (int gap = merged; gap > 0; gap /= 2) {
      __syncwarp();
      for (int pair = lane; pair < count / 2; pair += kWarp) {
        const int low = 2 * pair - (pair & (gap - 1)), high = low ^ (gap == merged ? 2 * gap - 1 : gap);
        const uint32_t a = keys[low], b = keys[high];
        keys[low] = lesser(a, b);
        keys[high] = greater(a, b);
      }
    }
  __syncwarp();
}

template <class T>
__global__ void __launch_bounds__(kSortWarps* kWarp) sort_kernel(SortedLines table) {
  __shared__ uint32_t all_keys[kSortWarps][kLargestGroup];
  uint32_t* keys = all_keys[threadIdx.x / kWarp];
  const int lane = threadIdx.x % kWarp, size = table.group_size();
  const int64_t group = global_thread() / kWarp / table.lines(), line = global_thread() / kWarp % table.lines();
  const T* projections =
      table.projections.as<T>().row(line / kChunkLines) + group * size * kChunkLines + line % kChunkLines;

  for (int member = lane; member < size; member += kWarp)
    keys[member] = sort_key(projections[member * kChunkLines], projections[0], member);
  sort_runs(keys, size, size, lane);
  for (int rank = lane; rank < size; rank += kWarp) keys[rank] %= kLargestGroup;
  sort_runs(keys, size, kRecordEntries, lane);
  for (int rank = lane; rank < size; rank += kWarp) {
    Record<T>& record = table.level<T>(group, rank / kRecordEntries)[line];
    record.members[rank % kRecordEntries] = static_cast<uint16_t>(keys[rank]);
    record.projections[rank % kRecordEntries] = projections[keys[rank] * kChunkLines];
  }
}

template <class T>
void sort_groups(const SortedLines& table, Context& context) {
  static_assert(kChunkLines % kSortWarps == 0);
  const int64_t lists = table.groups() * table.lines();
  launch(context, sort_kernel<T>, lists / kSortWarps, kSortWarps * kWarp, table);
  parallel_for(context, lists, 1, [=] TG_LAMBDA(int64_t list) {
    const int64_t group = list / table.lines(), line = list % table.lines();
    T highest = -kFarthest<T>, lowest = kFarthest<T>;
    for (int level = 0; level < table.levels(); ++level) {
      pass_record<0>(highest, table.level<T>(group, level)[line]);
      pass_record<1>(lowest, table.level<T>(group, table.levels() - 1 - level)[line]);
    }
    table.extent<T>(group, 0)[line] = highest;
    table.extent<T>(group, 1)[line] = lowest;
  });
}

TG_KERNEL(sort_lines, SortedLines) { TG_FOR_KIND(args.projections, sort_groups, args, context); }

}  // namespace tg
