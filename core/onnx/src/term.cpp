#include "term.h"

#include <algorithm>

namespace plait::onnx {

// Out of line, as every operator makes and drops many.
Term::Term(const Term&) = default;
Term::Term(Term&&) noexcept = default;
Term& Term::operator=(const Term&) = default;
Term& Term::operator=(Term&&) noexcept = default;
Term::~Term() = default;

Term Term::with(Tensor other) const { return {std::move(other), *options_}; }
Term Term::map(Unary function) const { return with(function(*this, *options_)); }
Term Term::map(Binary function, const Operand& other) const {
  return with(function(*this, other, *options_));
}
Term Term::update(Binary function, const Operand& other) const {
  return with(function(*this, other, {options_->context, *this}));
}
Term Term::choose(const Operand& if_true, const Operand& if_false) const {
  return with(where(*this, if_true, if_false, *options_));
}
Term Term::clamp(const Operand& low, const Operand& high) const {
  return with(plait::clamp(*this, low, high, *options_));
}
Term Term::sum(const Dims& dims, bool keepdim) const {
  return with(plait::sum(*this, dims, keepdim, *options_));
}
Term Term::mean(const Dims& dims) const { return with(plait::mean(*this, dims, true, *options_)); }
Term Term::to(ScalarType dtype) const { return with(Tensor::to(dtype, options_->context)); }
Term Term::widened() const {
  return is_floating_type(dtype()) && element_size() < 4 ? to(kFloat32) : *this;
}
Term Term::reshape(const Dims& sizes) const {
  return with(Tensor::reshape(sizes, options_->context));
}

Term Term::moved(std::int64_t from, std::int64_t to) const {
  const Dims others = joined({counting(0, from), counting(from + 1, dim())});
  return permute(joined({part(others, 0, to), from, part(others, to)}));
}

Term Term::along(std::int64_t axis, std::int64_t rank) const {
  return reshape(with_size(Dims::filled(rank, 1), axis, numel()));
}

Term Term::with_rank(std::int64_t rank) const {
  return dim() < rank ? unsqueeze(0).with_rank(rank) : *this;
}
Term Term::permute(const Dims& dims) const { return with(Tensor::permute(dims)); }
Term Term::transpose(std::int64_t a, std::int64_t b) const { return with(Tensor::transpose(a, b)); }
Term Term::narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const {
  return with(Tensor::narrow(dim, start, length));
}
Term Term::select(std::int64_t dim, std::int64_t index) const {
  return with(Tensor::select(dim, index));
}
Term Term::unsqueeze(std::int64_t dim) const { return with(Tensor::unsqueeze(dim)); }
Term Term::expand(const Dims& sizes) const { return with(Tensor::expand(sizes)); }

Term combine(Binary function, const Operand& a, const Operand& b, const OpOptions& options) {
  return {function(a, b, options), options};
}

Dims part(const Dims& sizes, std::int64_t first, std::int64_t last) {
  Dims entries;
  for (std::int64_t i = std::max<std::int64_t>(first, 0); i < std::min(last, std::ssize(sizes));
       ++i) {
    entries.push_back(sizes[i]);
  }
  return entries;
}

Dims joined(std::initializer_list<Dims> parts) {
  Dims entries;
  for (const Dims& some : parts) {
    for (const std::int64_t entry : some) entries.push_back(entry);
  }
  return entries;
}

Dims with_size(Dims sizes, std::int64_t axis, std::int64_t size) {
  if (axis < 0) axis += std::ssize(sizes);
  if (axis < 0 || axis >= std::ssize(sizes)) {
    throw Error(ErrorCode::InvalidArgument,
                "a tensor of the sizes " + to_string(sizes) + " has too few axes");
  }
  sizes[axis] = size;
  return sizes;
}

Dims counting(std::int64_t first, std::int64_t last) {
  Dims numbers;
  while (first < last) numbers.push_back(first++);
  return numbers;
}

std::int64_t product(const Dims& sizes) { return TensorSpec{kUInt8, sizes}.numel(); }

bool broadcasts_to(const Tensor& x, const Dims& sizes) {
  for (std::int64_t i = 1; i <= x.dim(); ++i) {
    if (i > std::ssize(sizes) || (x.size(-i) != 1 && x.size(-i) != sizes[sizes.size() - i]))
      return false;
  }
  return true;
}

bool is_nn_float(const Tensor& x) {
  return x.dtype() == kFloat32 || x.dtype() == kFloat16 || x.dtype() == kBFloat16;
}

}  // namespace plait::onnx
