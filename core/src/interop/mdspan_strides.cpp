// Declared in <plait/interop/mdspan.h>, which the library cannot include: it needs no mdspan.

#include <plait/geometry.h>

#include "core/src/base/message.h"
#include "core/src/tensor/extents.h"

namespace plait::detail {

PLAIT_API Dims mdspan_strides(const Dims& sizes, const Dims& strides) {
  if (is_contiguous(sizes, strides)) return contiguous_strides(sizes);
  const Dims order = axes_by_stride(sizes, strides);
  std::int64_t covered = 1;
  for (std::size_t i = order.size(); i-- > 0;) {
    const std::int64_t d = order[i];
    if (sizes[d] == 1) continue;
    if (strides[d] < covered) {
      fail(ErrorCode::InvalidArgument, "to_mdspan", "sizes ", sizes, " with strides ", strides,
           " do not fit layout_stride, where each stride is positive and spans the axes inside it; "
           "use the accessor itself, or call contiguous() first");
    }
    covered = scaled_stride(strides[d], sizes[d]);
  }
  Dims result = strides;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] == 1) result[d] = covered;
  }
  return result;
}

}  // namespace plait::detail
