#include "tests/fuzz/view_model.h"

#include <algorithm>

#include "tests/support/view_check.h"

namespace plait::test::fuzz {

bool ViewModel::can_hold(const Dims& sizes) {
  std::int64_t room = kMaxElements;
  for (const std::int64_t size : sizes)
    room = size < 0 ? 0 : room / std::max<std::int64_t>(size, 1);
  return room > 0 && sizes.size() <= kMaxRank;
}

ViewModel ViewModel::strided(ScalarType dtype, const Dims& sizes, const Dims& strides,
                             std::int64_t offset) {
  ViewModel model = {dtype, sizes, element_offsets(sizes, strides, offset)};
  for (std::int64_t& place : model.places) place *= element_size(dtype);
  return model;
}

std::optional<std::size_t> ViewModel::axis(std::int64_t dim) const {
  const std::int64_t rank = std::ssize(sizes);
  if (dim < -rank || dim >= rank) return std::nullopt;
  return (dim + rank) % rank;
}

ViewModel::Result ViewModel::remap(
    const Dims& new_sizes,
    const std::function<std::int64_t(const Dims&, std::size_t)>& source) const {
  if (!can_hold(new_sizes)) return std::nullopt;
  ViewModel result = {dtype, new_sizes};
  result.places.resize(TensorSpec{dtype, new_sizes}.numel());
  Dims index = new_sizes;
  std::fill(index.begin(), index.end(), 0);
  for (std::int64_t& place : result.places) {
    std::int64_t position = 0;
    for (std::size_t d = 0; d < sizes.size(); ++d)
      position = position * sizes[d] + source(index, d);
    place = places.at(position);
    for (std::size_t d = index.size(); d-- > 0 && ++index[d] == new_sizes[d];) index[d] = 0;
  }
  return result;
}

ViewModel::Result ViewModel::slice(std::int64_t dim, Bound start, Bound stop,
                                   std::int64_t step) const {
  const std::optional<std::size_t> cut = axis(dim);
  if (!cut || step == 0) return std::nullopt;
  const std::int64_t size = sizes[*cut];
  if (start && *start < 0) *start += size;
  if (stop && *stop < 0) *stop += size;
  std::vector<std::int64_t> kept;
  for (std::int64_t n = 0, passed = 0; n < size; ++n) {
    const std::int64_t i = step > 0 ? n : size - 1 - n;
    if (start && (step > 0 ? i < *start : i > *start)) continue;
    if (stop && (step > 0 ? i >= *stop : i <= *stop)) break;
    if (passed++ % step == 0) kept.push_back(i);
  }
  Dims new_sizes = sizes;
  new_sizes[*cut] = std::ssize(kept);
  return remap(new_sizes, [&, along = *cut](const Dims& index, std::size_t d) {
    return d == along ? kept[index[d]] : index[d];
  });
}

ViewModel::Result ViewModel::narrow(std::int64_t dim, std::int64_t start,
                                    std::int64_t length) const {
  const std::optional<std::size_t> cut = axis(dim);
  if (!cut) return std::nullopt;
  if (start < 0) start += sizes[*cut];
  if (start < 0 || length < 0 || length > sizes[*cut] - start) return std::nullopt;
  return slice(dim, start, start + length, 1);
}

ViewModel::Result ViewModel::select(std::int64_t dim, std::int64_t index) const {
  Result result = narrow(dim, index, 1);
  if (!result) return result;
  result->sizes = {};
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (d != axis(dim)) result->sizes.push_back(sizes[d]);
  }
  return result;
}

ViewModel::Result ViewModel::permute(const Dims& order) const {
  Dims new_sizes = sizes;
  Dims moved_to = sizes;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    new_sizes[d] = sizes[order[d]];
    moved_to[order[d]] = static_cast<std::int64_t>(d);
  }
  return remap(new_sizes, [&](const Dims& index, std::size_t d) { return index[moved_to[d]]; });
}

ViewModel::Result ViewModel::unsqueeze(std::int64_t dim) const {
  ViewModel result = *this;
  result.sizes.push_back(1);
  const std::optional<std::size_t> added = result.axis(dim);
  if (!added || !can_hold(result.sizes)) return std::nullopt;
  std::rotate(result.sizes.begin() + *added, result.sizes.end() - 1, result.sizes.end());
  return result;
}

ViewModel::Result ViewModel::expand(Dims wanted) const {
  if (wanted.size() < sizes.size()) return std::nullopt;
  const std::size_t added = wanted.size() - sizes.size();
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (wanted[added + d] == -1) wanted[added + d] = sizes[d];
    if (sizes[d] != 1 && sizes[d] != wanted[added + d]) return std::nullopt;
  }
  return remap(wanted, [&](const Dims& index, std::size_t d) {
    return sizes[d] == 1 ? 0 : index[added + d];
  });
}

ViewModel::Result ViewModel::reinterpret(ScalarType other) const {
  const std::int64_t from = element_size(dtype);
  const std::int64_t to = element_size(other);
  if (from == to) return ViewModel{other, sizes, places};
  if (sizes.empty() || sizes.back() * from % to != 0) return std::nullopt;
  ViewModel result = {other, sizes};
  result.sizes[sizes.size() - 1] = sizes.back() * from / to;
  if (!can_hold(result.sizes)) return std::nullopt;
  std::int64_t taken = 0;
  for (const std::int64_t place : places) {
    for (std::int64_t byte = place; byte < place + from; ++byte, ++taken) {
      if (taken % to == 0) result.places.push_back(byte);
      if (byte != result.places.back() + taken % to) return std::nullopt;
    }
  }
  return result;
}

bool ViewModel::repeats() const {
  if (places.empty()) return false;
  std::vector<char> seen(*std::max_element(places.begin(), places.end()) + 1);
  return std::any_of(places.begin(), places.end(),
                     [&](std::int64_t place) { return seen[place]++ > 0; });
}

}  // namespace plait::test::fuzz
