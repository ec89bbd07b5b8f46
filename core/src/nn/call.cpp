#include "core/src/nn/call.h"

#include <plait/overlap.h>

#include "core/src/tensor/extents.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::detail {

Call::Call(const char* operation, const Tensor& out, DtypeRule rule, const char* out_name)
    : operation_(operation), out_(out), out_name_(out_name) {
  if (!out.defined()) refuse("out is undefined; make it with empty() first");
  TensorAccess::check_writable(operation, out);
  check_dtype(out_name, out, rule);
  if (may_have_internal_overlap(out)) {
    fail(ErrorCode::Overlap, operation, "elements of ", out_name, " ", out, " with strides ",
         out.strides(), " share an address; write to a tensor of its own");
  }
}

void Call::check_dtype(const char* name, const Tensor& tensor, DtypeRule rule) const {
  const ScalarType dtype = tensor.scalar_type();
  const auto require = [&](bool suits, const char* wanted) {
    if (!suits) refuse(name, " is ", tensor, " but must be ", wanted, "; convert it with to()");
  };
  switch (rule) {
    case DtypeRule::Floats:
      return require(is_kernel_float(dtype), "float32, float16 or bfloat16");
    case DtypeRule::Indices:
      return require(dtype == kInt32 || dtype == kInt64, "int32 or int64");
    case DtypeRule::Int32:
      return require(dtype == kInt32, "int32");
    case DtypeRule::Float64:
      return require(dtype == kFloat64, "float64");
    case DtypeRule::Int64:
      return require(dtype == kInt64, "int64");
    case DtypeRule::Bools:
      return require(dtype == kBool, "bool");
    case DtypeRule::Codes:
      return require(dtype == kInt8 || dtype == kUInt8, "int8 or uint8");
  }
}

void Call::input(const char* name, const Tensor& tensor, DtypeRule rule, Aliasing aliasing) const {
  if (!tensor.defined()) refuse(name, " is undefined; pass a tensor");
  TensorAccess::check_strided(operation_, tensor);
  check_dtype(name, tensor, rule);
  check_place(name, tensor, aliasing);
}

WeightState Call::dense(const char* name, const Tensor& tensor) const {
  input(name, tensor);
  return {nn::WeightFormat::Dense, tensor.sizes(), tensor};
}

void Call::matrix(const char* name, const WeightState& weight, const char* axes) const {
  if (weight.sizes.size() != 2) refuse(name, " is ", weight, " but must be ", axes);
  for (const Tensor* part : {&weight.data, &weight.scales, &weight.zero_points}) {
    if (part->defined()) check_place(name, *part, Aliasing::Refused);
  }
}

void Call::check_place(const char* name, const Tensor& tensor, Aliasing aliasing) const {
  if (tensor.device() != out_.device()) {
    refuse(name, " is on ", tensor.device(), " and out on ", out_.device(), "; move it with to()");
  }
  const bool may_be_output = aliasing == Aliasing::MayBeOutput;
  if ((may_be_output && same_view(out_, tensor)) || overlap(out_, tensor) == Overlap::No) return;
  fail(ErrorCode::Overlap, operation_, out_name_, " ", out_, " overlaps ", name, " ", tensor,
       "; write to ", may_be_output ? "exactly that view or to " : "", "other memory");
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

void Call::rows_like_output(const Tensor& x) const {
  input("x", x, DtypeRule::Floats, Aliasing::MayBeOutput);
  rank("x", x, 1, kMaxRank, "[.., D]");
  output_sizes(TensorAccess::sizes(x));
}

// An expanded view can be any length, and the room for a few of its rows must not overflow.
void Call::depth(const char* name, const Tensor& tensor) const {
  if (tensor.size(-1) > INT32_MAX) {
    refuse("the last size of ", name, " ", tensor, " must be below 2^31");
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

}  // namespace plait::detail
