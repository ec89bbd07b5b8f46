#include "core/src/ops/call.h"

#include <plait/overlap.h>

#include "core/src/tensor/extents.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::detail {
namespace {

bool same_view(const Tensor& a, const Tensor& b) {
  if (TensorAccess::data(a) != TensorAccess::data(b) || a.scalar_type() != b.scalar_type() ||
      TensorAccess::sizes(a) != TensorAccess::sizes(b)) {
    return false;
  }
  for (std::int64_t d = 0; d < a.dim(); ++d) {
    if (a.size(d) > 1 && a.stride(d) != b.stride(d)) return false;
  }
  return true;
}

/// In bytes; 0 for an axis that the tensor lacks or that is never stepped along.
std::int64_t byte_stride(const Tensor& tensor, std::int64_t from_end) {
  if (from_end >= tensor.dim() || tensor.numel() == 0 || tensor.size(-1 - from_end) == 1) return 0;
  return tensor.stride(-1 - from_end) * tensor.element_size();
}

/// Adds an axis outside those that `rows` has, or joins it to the outermost.
void add_axis(RowSet& rows, std::int64_t size,
              const std::int64_t (&strides)[RowSet::kMaxOperands]) {
  rows.count *= size;
  bool continues = rows.rank > 0;
  for (int i = 0; continues && i < RowSet::kMaxOperands; ++i) {
    continues = strides[i] == rows.operands[i].strides[rows.rank - 1] * rows.sizes[rows.rank - 1];
  }
  if (continues) {
    rows.sizes[rows.rank - 1] *= size;
    return;
  }
  for (int i = 0; i < RowSet::kMaxOperands; ++i) rows.operands[i].strides[rows.rank] = strides[i];
  rows.sizes[rows.rank++] = size;
}

}  // namespace

Call::Call(const char* operation, const Tensor& out, Holds holds)
    : operation_(operation), out_(out) {
  if (!out.defined()) refuse("out is undefined; make it with empty() first");
  TensorAccess::check_writable(operation, out);
  check_dtype("out", out, holds);
  if (may_have_internal_overlap(out)) {
    fail(ErrorCode::Overlap, operation, "elements of out ", out, " with strides ", out.strides(),
         " share an address; write to a tensor of its own");
  }
}

void Call::check_dtype(const char* name, const Tensor& tensor, Holds holds) const {
  const ScalarType dtype = tensor.scalar_type();
  const auto require = [&](bool suits, const char* wanted) {
    if (!suits) refuse(name, " is ", tensor, " but must be ", wanted, "; convert it with to()");
  };
  switch (holds) {
    case Holds::Floats:
      return require(dtype == kFloat32 || dtype == kFloat16 || dtype == kBFloat16,
                     "float32, float16 or bfloat16");
    case Holds::Indices:
      return require(dtype == kInt32 || dtype == kInt64, "int32 or int64");
    case Holds::Int64:
      return require(dtype == kInt64, "int64");
    case Holds::Bools:
      return require(dtype == kBool, "bool");
  }
}

void Call::input(const char* name, const Tensor& tensor, Holds holds, Aliasing aliasing) const {
  if (!tensor.defined()) refuse(name, " is undefined; pass a tensor");
  TensorAccess::check_strided(operation_, tensor);
  check_dtype(name, tensor, holds);
  if (tensor.device() != out_.device()) {
    refuse(name, " is on ", tensor.device(), " and out on ", out_.device(), "; move it with to()");
  }
  const bool may_be_output = aliasing == Aliasing::MayBeOutput;
  if ((may_be_output && same_view(out_, tensor)) || overlap(out_, tensor) == Overlap::No) return;
  fail(ErrorCode::Overlap, operation_, "out ", out_, " overlaps ", name, " ", tensor, "; write to ",
       may_be_output ? "exactly that view or to " : "", "other memory");
}

void Call::optional_vector(const char* name, const Tensor& tensor, std::int64_t length) const {
  if (!tensor.defined()) return;
  input(name, tensor);
  if (tensor.dim() != 1 || tensor.size(0) != length) {
    refuse(name, " is ", tensor, " but must have the sizes [", length, "], as a row of out does");
  }
}

void Call::rank(const char* name, const Tensor& tensor, std::int64_t least, std::int64_t most,
                const char* axes) const {
  if (tensor.dim() < least || tensor.dim() > most) {
    refuse(name, " is ", tensor, " but must be ", axes);
  }
}

void Call::broadcasts(const char* name, const Tensor& tensor, const Dims& sizes) const {
  if (!broadcasts_to(TensorAccess::sizes(tensor), sizes)) {
    refuse("cannot broadcast ", name, " ", tensor, " to ", sizes,
           "; counted from the end, each size must be equal or 1");
  }
}

void Call::output_sizes(const Dims& sizes) const {
  if (TensorAccess::sizes(out_) != sizes) {
    refuse("out is ", out_, " but the result has the sizes ", sizes, "; outputs are not resized");
  }
}

Dims without_last(const Dims& sizes) {
  Dims rest;
  for (std::size_t d = 0; d + 1 < sizes.size(); ++d) rest.push_back(sizes[d]);
  return rest;
}

Dims with_last(Dims sizes, std::int64_t last) {
  sizes.push_back(last);
  return sizes;
}

Row first_row(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const bool single = tensor.dim() > 0 && tensor.size(-1) == 1;
  return {TensorAccess::data(tensor), tensor.scalar_type(),
          single ? tensor.element_size() : byte_stride(tensor, 0)};
}

Matrix first_matrix(const Tensor& tensor) {
  return {first_row(tensor), tensor.defined() ? byte_stride(tensor, 1) : 0};
}

RowSet plan_rows(const Dims& sizes, std::initializer_list<RowSource> sources, int slowest) {
  RowSet rows = {};
  rows.count = 1;
  RowSet::Operand* operand = rows.operands;
  for (const RowSource& source : sources) {
    operand->first = first_row(source.tensor);
    if (!source.has_row_axis) operand->first.step = 0;
    ++operand;
  }
  const auto rank = static_cast<std::int64_t>(sizes.size());
  for (const bool moves_slowest : {false, true}) {
    for (std::int64_t from_end = 0; from_end < rank; ++from_end) {
      const std::int64_t size = sizes[rank - 1 - from_end];
      if (size == 1) continue;
      std::int64_t strides[RowSet::kMaxOperands] = {};
      std::int64_t* stride = strides;
      for (const auto& [tensor, has_row_axis] : sources) {
        *stride++ = tensor.defined() ? byte_stride(tensor, from_end + (has_row_axis ? 1 : 0)) : 0;
      }
      if ((slowest >= 0 && strides[slowest] != 0) == moves_slowest) add_axis(rows, size, strides);
    }
  }
  return rows;
}

}  // namespace plait::detail
