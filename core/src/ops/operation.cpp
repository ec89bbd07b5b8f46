#include "core/src/ops/operation.h"

#include <plait/ops/operators.h>
#include <plait/overlap.h>

#include <string>

#include "core/src/tensor/extents.h"

namespace plait::detail {
namespace {

/// Never destroyed, so that operations work after `main` has returned.
union Lasting {
  Lasting() : options() {}
  ~Lasting() {}  // NOLINT(modernize-use-equals-default)
  OpOptions options;
};

std::string describe(DtypeSet accepted) {
  if (!accepted.has(kUInt8) && accepted.has(kInt64)) return "int32 or int64";
  if (accepted.has(kUInt8) && !accepted.has(kInt64)) return "uint8 or a float";
  std::string text;
  const auto add = [&](DtypeSet kind, const char* name) {
    if (accepted.meets(kind)) text += (text.empty() ? "" : " or ") + std::string(name);
  };
  add(kBools, "bool");
  add(kIntegers, "an integer");
  add(kFloats, "a float");
  add(kComplexes, "complex");
  return text;
}

}  // namespace

const OpOptions& no_options() {
  static const Lasting lasting;
  return lasting.options;
}

const Tensor& no_tensor() { return no_options().out; }

void Operation::refuse_input(const char* name, const Tensor& tensor, DtypeSet accepted) const {
  if (!tensor.defined()) refuse(name, " is undefined; pass a tensor");
  TensorAccess::check_strided(name_, tensor);
  const ScalarType dtype = tensor.scalar_type();
  if (accepted.has(dtype)) {
    refuse(name, " ", tensor, " is on ", tensor.device(), " and ", *inputs_[0], " on ", device_,
           "; move one with to()");
  }
  if (!is_numeric_type(dtype)) {
    fail(ErrorCode::Unsupported, name_, name, " is ", tensor, ", which holds raw codes; call ",
         is_quantized_type(dtype) ? "dequantize()" : "reinterpret()", " first");
  }
  fail(ErrorCode::Unsupported, name_, name, " is ", tensor, " but must be ", describe(accepted),
       "; convert it with to()");
}

void Operation::optional_input(const char* name, const Tensor& tensor, const Dims& sizes,
                               DtypeSet accepted) {
  if (!tensor.defined()) return;
  input(name, tensor, accepted);
  if (tensor.sizes() != sizes) {
    refuse(name, " is ", tensor, " but must have the sizes ", sizes, " to suit ", *inputs_[0]);
  }
}

void Operation::rank(const char* name, const Tensor& tensor, std::int64_t least, std::int64_t most,
                     const char* axes) const {
  if (tensor.dim() < least || tensor.dim() > most) {
    refuse(name, " is ", tensor, " but must be ", axes);
  }
}

std::int64_t Operation::axis(const Tensor& x, std::int64_t dim) const {
  if (x.dim() == 0 && (dim == 0 || dim == -1)) return 0;
  return static_cast<std::int64_t>(TensorAccess::axis(name_, x, dim));
}

AxisSet Operation::axes(const Tensor& x, const Dims& dims) const {
  if (dims.empty()) return (1U << x.dim()) - 1;
  AxisSet set;
  for (const std::int64_t dim : dims) {
    if (set[axis(x, dim)]) refuse("the dims ", dims, " name an axis of ", x, " twice");
    set.set(axis(x, dim));
  }
  return x.dim() == 0 ? AxisSet() : set;
}

void Operation::broadcast(Dims& sizes, const Tensor& tensor) const {
  const Dims& own = TensorAccess::sizes(tensor);
  const bool is_longer = own.size() > sizes.size();
  const Dims& shorter = is_longer ? sizes : own;
  Dims both = is_longer ? own : sizes;
  for (std::size_t d = 0; d < shorter.size(); ++d) {
    std::int64_t& size = both[both.size() - shorter.size() + d];
    if (size == 1) size = shorter[d];
    if (shorter[d] == 1 || shorter[d] == size) continue;
    const bool has_spec = TensorAccess::sizes(*inputs_[0]) == sizes;
    refuse("cannot broadcast ", has_spec ? join_text(*inputs_[0]) : to_string(sizes), " with ",
           tensor, "; counted from the end, sizes must be equal or 1");
  }
  sizes = std::move(both);
}

bool Operation::can_wait() const {
  return device_.is_cpu() || CudaBackend::can_wait({name_, {inputs_[0]}, context_});
}

bool Operation::check_output(const Tensor& out, const ResultSpec& spec) {
  TensorAccess::check_writable(name_, out);
  if (input_count_ == 0) device_ = out.device();
  if (out.device() != device_) {
    refuse("out is on ", out.device(), " and ", *inputs_[0], " on ", device_,
           "; move one with to()");
  }
  const ScalarType dtype = out.scalar_type();
  const bool converts = spec.dtypes != ResultSpec::kRequired && can_convert(spec.dtype, dtype) &&
                        kind_of(dtype) >= kind_of(spec.dtype);
  if (TensorAccess::sizes(out) != spec.sizes || (dtype != spec.dtype && !converts)) {
    refuse("out is ", out, " but the result is ", TensorSpec{spec.dtype, spec.sizes},
           TensorAccess::sizes(out) != spec.sizes ? "; outputs are not resized"
                                                  : "; make a new result, and copy_() that");
  }
  if (may_have_internal_overlap(out)) {
    fail(ErrorCode::Overlap, name_, "elements of out ", out, " with strides ", out.strides(),
         " share an address; write to a tensor of its own");
  }
  for (int i = 0; i < input_count_; ++i) {
    if (i < spec.in_place && same_view(out, *inputs_[i])) continue;
    if (overlap(out, *inputs_[i]) != Overlap::No) return false;
  }
  // An integer must wrap at its own width.
  return dtype == spec.dtype || (spec.dtypes == ResultSpec::kConverted && !is_exact(spec.dtype));
}

Tensor Operation::make_result(const ResultSpec& spec) const {
  const std::int64_t width = element_size(spec.dtype);
  const std::int64_t nbytes = checked_numel(name_, spec.sizes, width) * width;
  Tensor result = TensorAccess::unattached(spec.dtype, spec.sizes.size());
  TensorAccess::set_row_major(result, spec.sizes.data(), spec.sizes.size());
  if (spec.like != nullptr && spec.sizes.size() > 1 &&
      TensorAccess::strides(*spec.like) != TensorAccess::strides(result)) {
    TensorAccess::strides_to_set(result) = strides_following(spec.sizes, spec.like);
  }
  TensorAccess::attach(
      result, allocate_storage(name_, nbytes, device_, context_.allocator, context_.stream));
  return result;
}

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

Tensor with_rank(Tensor x, std::int64_t rank) {
  while (x.dim() < rank) x = x.unsqueeze(0);
  return x;
}

Dims with_size(Dims sizes, std::int64_t dim, std::int64_t size) {
  if (!sizes.empty()) sizes[dim < 0 ? std::ssize(sizes) + dim : dim] = size;
  return sizes;
}

}  // namespace plait::detail
