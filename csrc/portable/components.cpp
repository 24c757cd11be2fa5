// Connected components.
#include "../common/union_find.h"

namespace tg {

struct ComponentArgs {
  Array<int64_t> first, second;
  Array<int32_t> parents;
  Array<int64_t> roots;
};

TG_KERNEL(join_components, ComponentArgs) {
  parallel_for(context, args.first.rows, 8192,
               [=] TG_LAMBDA(int64_t edge) { unite(args.parents.data, args.first[edge], args.second[edge]); });
  parallel_for(context, args.parents.rows, 8192, [=] TG_LAMBDA(int64_t node) {
    args.roots[node] = find_root(args.parents.data, static_cast<int32_t>(node));
  });
}

}  // namespace tg
