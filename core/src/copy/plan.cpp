#include "core/src/copy/plan.h"

#include <cstring>

namespace plait::detail {
namespace {

template <class Word>
std::uint64_t repeated(const std::byte* element) {
  Word bits = 0;
  std::memcpy(&bits, element, sizeof(Word));
  return bits * (UINT64_MAX / static_cast<Word>(UINT64_MAX));
}

}  // namespace

void repeat_element(std::byte (&pattern)[16], const std::byte* element, std::int64_t width) {
  const std::uint64_t first = width == 1   ? repeated<std::uint8_t>(element)
                              : width == 2 ? repeated<std::uint16_t>(element)
                              : width == 4 ? repeated<std::uint32_t>(element)
                                           : repeated<std::uint64_t>(element);
  const std::uint64_t words[] = {first, width == 16 ? repeated<std::uint64_t>(element + 8) : first};
  std::memcpy(pattern, words, sizeof(pattern));
}

CopyPlan::CopyPlan(const Tensor& dst, const Tensor& src)
    : LoopPlan(TensorAccess::sizes(dst), {&dst, &src}) {}

bool CopyPlan::copies_onto_itself() const {
  if (data[kDst] != data[kSrc] || dtypes[kDst] != dtypes[kSrc]) return false;
  return std::all_of(axes, axes + rank,
                     [](const CopyAxis& axis) { return axis.strides[kDst] == axis.strides[kSrc]; });
}

FillPlan::FillPlan(const Tensor& dst, const std::byte* element)
    : LoopPlan(TensorAccess::sizes(dst), {&dst}) {
  repeat_element(pattern, element, width());
  // The axes of stride 0 have come last, as one.
  if (numel > 0 && inner().strides[kDst] == 0) {
    numel /= axes[--rank].size;
    finish();
  }
}

bool FillPlan::may_overlap() const {
  std::int64_t span = 0;
  for (int d = rank - 1; d >= 0; --d) {
    if (axes[d].strides[kDst] <= span) return true;
    span += (axes[d].size - 1) * axes[d].strides[kDst];
  }
  return false;
}

}  // namespace plait::detail
