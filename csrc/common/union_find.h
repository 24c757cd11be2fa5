// Lock-free disjoint sets. A set's root is its lowest member, whatever the order of the unions.
#pragma once

#include "runtime.h"

namespace tg {

TG_DEVICE int32_t find_root(int32_t* parents, int32_t node) {
  for (;;) {
    const int32_t parent = atomic_load(parents + node), ancestor = atomic_load(parents + parent);
    if (parent == ancestor) return parent;
    // Racing shortcuts are harmless: each points to some ancestor.
    atomic_store(parents + node, ancestor);
    node = ancestor;
  }
}

TG_DEVICE void unite(int32_t* parents, int64_t first, int64_t second) {
  int32_t a = static_cast<int32_t>(first), b = static_cast<int32_t>(second);
  do {
    a = find_root(parents, a);
    b = find_root(parents, b);
  } while (a != b && !atomic_replace(parents + greater(a, b), greater(a, b), lesser(a, b)));
}

}  // namespace tg
