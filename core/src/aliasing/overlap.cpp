#include <plait/overlap.h>

#include <algorithm>

#include "core/src/aliasing/bounded_sum.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using detail::BoundedSum;
using detail::TensorAccess;
using Wide = BoundedSum::Wide;

// Steps of the exact search, each about 30 ns.
constexpr int kSearchBudget = 1 << 16;

/// The axes that are stepped along, by rising distance between their elements.
struct Steps {
  struct Step {
    std::int64_t distance;
    std::int64_t count;  // the size less one
  };
  Step steps[kMaxRank];
  int rank = 0;

  Steps(const Dims& sizes, const Dims& strides) {
    for (std::size_t d = sizes.size(); d-- > 0;) {
      if (sizes[d] == 0) {
        rank = 0;
        return;
      }
      if (sizes[d] == 1) continue;
      const Step step{static_cast<std::int64_t>(detail::magnitude(strides[d])), sizes[d] - 1};
      int at = rank++;
      for (; at > 0 && steps[at - 1].distance > step.distance; --at) steps[at] = steps[at - 1];
      steps[at] = step;
    }
  }
};

// Two indices meet if their differences d, weighted by the distances, sum to zero. Call the last
// axis on which they differ `top`, and take its d to be positive; adding each other axis's count to
// its d then makes all the unknowns start at 0.
Overlap meets_below(const Steps& axes, int top, std::int64_t span_below, int& budget) {
  BoundedSum sum;
  for (int i = 0; i < top; ++i) sum.add(axes.steps[i].distance, Wide{2} * axes.steps[i].count);
  sum.add(axes.steps[top].distance, axes.steps[top].count - 1);
  return sum.reaches(span_below - axes.steps[top].distance, budget);
}

[[gnu::noinline]] Overlap search_within(const Dims& sizes, const Dims& strides) {
  const Steps axes(sizes, strides);
  Overlap answer = Overlap::No;
  int budget = kSearchBudget;
  std::int64_t span = 0;
  std::int64_t numel = 1;
  for (int i = 0; i < axes.rank; ++i) {
    const auto [distance, count] = axes.steps[i];
    numel *= count + 1;
    if (distance <= span) {  // otherwise one step clears everything below
      if (numel - 1 > span + distance * count) return Overlap::Yes;  // more elements than places
      const Overlap here = meets_below(axes, i, span, budget);
      if (here == Overlap::Yes) return here;
      if (here == Overlap::Unknown) answer = here;
    }
    span += distance * count;
  }
  return answer;
}

Overlap overlap_within(const Dims& sizes, const Dims& strides) {
  // Most tensors are row-major, perhaps with gaps, and need no sorting.
  std::int64_t span = 0;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    if (sizes[d] == 1) continue;
    std::int64_t reach = 0;  // which nothing has checked, if the tensor is empty
    if (strides[d] <= span || __builtin_mul_overflow(sizes[d] - 1, strides[d], &reach) ||
        __builtin_add_overflow(span, reach, &span)) {
      return search_within(sizes, strides);
    }
  }
  return Overlap::No;
}

/// The addresses of a tensor's first and last bytes; `first > last` if it has none.
struct ByteRange {
  std::uintptr_t first;
  std::uintptr_t last;
};

[[gnu::always_inline]] inline ByteRange byte_range(const Tensor& tensor) {
  const Dims& sizes = TensorAccess::sizes(tensor);
  const Dims& strides = TensorAccess::strides(tensor);
  const auto width = static_cast<std::uintptr_t>(tensor.element_size());
  const auto start = reinterpret_cast<std::uintptr_t>(TensorAccess::data(tensor));
  ByteRange range{start, start + width - 1};
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] == 0) return {1, 0};
    const auto count = static_cast<std::uintptr_t>(sizes[d] - 1);
    (strides[d] < 0 ? range.first : range.last) +=
        count * static_cast<std::uintptr_t>(strides[d]) * width;
  }
  return range;
}

}  // namespace

Overlap internal_overlap(const Dims& sizes, const Dims& strides) {
  detail::checked_reach("internal_overlap", sizes, strides);
  return overlap_within(sizes, strides);
}

Overlap internal_overlap(const Tensor& tensor) {
  TensorAccess::check_strided("internal_overlap", tensor);
  return overlap_within(TensorAccess::sizes(tensor), TensorAccess::strides(tensor));
}

bool may_have_internal_overlap(const Dims& sizes, const Dims& strides) {
  return internal_overlap(sizes, strides) != Overlap::No;
}

bool may_have_internal_overlap(const Tensor& tensor) {
  return internal_overlap(tensor) != Overlap::No;
}

Overlap overlap(const Tensor& a, const Tensor& b) {
  TensorAccess::check_strided("overlap", a);
  TensorAccess::check_strided("overlap", b);
  // CUDA puts the host and every GPU in one address space, so devices need no comparing; and
  // managed or pinned memory can be wrapped under two of them.
  const ByteRange in_a = byte_range(a);
  const ByteRange in_b = byte_range(b);
  if (std::max(in_a.first, in_b.first) > std::min(in_a.last, in_b.last)) return Overlap::No;

  // They share a byte if steps up from the first of `a` and down from the last of `b` can meet.
  BoundedSum sum;
  sum.add(1, a.element_size() - 1 + b.element_size() - 1);
  for (const Tensor* tensor : {&a, &b}) {
    const Steps axes(TensorAccess::sizes(*tensor), TensorAccess::strides(*tensor));
    for (int i = 0; i < axes.rank; ++i) {
      sum.add(axes.steps[i].distance * tensor->element_size(), axes.steps[i].count);
    }
  }
  int budget = kSearchBudget;
  return sum.reaches(in_b.last - in_a.first, budget);
}

}  // namespace plait
