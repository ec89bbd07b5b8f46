// copy_, fill_, and the members of Tensor that are built on them: validate, plan, execute.

#include <plait/factories.h>
#include <plait/overlap.h>
#include <plait/tensor.h>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/copy/plan.h"
#include "core/src/sparse/sparse.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using detail::CopyPlan;
using detail::fail;
using detail::TensorAccess;

void check_convertible(const char* operation, const Tensor& src, ScalarType dtype) {
  if (can_convert(src.scalar_type(), dtype)) return;
  const char* remedy = "use reinterpret() to see the bits";
  if (is_quantized_type(src.scalar_type()) && is_numeric_type(dtype)) {
    remedy = "call dequantize() with their scale";
  } else if (is_quantized_type(dtype) && is_floating_type(src.scalar_type())) {
    remedy = "call quantize() with a scale";
  } else if (is_quantized_type(dtype) && is_numeric_type(src.scalar_type())) {
    remedy = "call quantize() on floats, or reinterpret() on integers that are the codes";
  }
  fail(ErrorCode::Unsupported, operation, "cannot convert ", src, " to ", dtype,
       ": quantized and bits dtypes hold raw codes; ", remedy);
}

void execute(const CopyPlan& plan, const Tensor& dst, const Tensor& src, const Context& context) {
  if (plan.numel > 0) execute(plan, {"copy_", {&dst, &src}, context});
}

/// `src` with one entry on each axis of stride 0, which broadcasting then restores.
Tensor without_repeats(Tensor src) {
  for (std::int64_t d = 0; d < src.dim(); ++d) {
    if (src.stride(d) == 0) src = src.narrow(d, 0, 1);
  }
  return src;
}

void copy_staged(const Tensor& dst, const Tensor& src, const Context& context) {
  Context staging = context;
  staging.allocator = detail::allocator_for("copy_", context, src.device());
  const Tensor staged = without_repeats(src).clone(staging);
  execute(CopyPlan(dst, staged), dst, staged, context);
}

Tensor fill(const char* operation, const Tensor& dst, const Scalar& value, const Context& context) {
  TensorAccess::check_writable(operation, dst);
  std::byte element[sizeof(ComplexDouble)];
  value.store(dst.scalar_type(), element, operation);
  const detail::FillPlan plan(dst, element);
  Tensor result = dst;  // before the first write, as in copy_
  if (plan.numel > 0) execute(plan, {operation, {&dst}, context});
  return result;
}

}  // namespace

void detail::check_copy(const Tensor& dst, const Tensor& src) {
  TensorAccess::check_writable("copy_", dst);
  TensorAccess::check_strided("copy_", src);
  check_convertible("copy_", src, dst.scalar_type());
  if (!broadcasts_to(TensorAccess::sizes(src), TensorAccess::sizes(dst))) {
    fail(ErrorCode::InvalidArgument, "copy_", "cannot broadcast ", src, " to ", dst,
         "; counted from the end, each source size must be equal or 1");
  }
  const Overlap within = internal_overlap(dst);
  if (within != Overlap::No) {
    fail(ErrorCode::Overlap, "copy_", "elements of the destination ", dst, " with strides ",
         TensorAccess::strides(dst), within == Overlap::Yes ? " share" : " may share",
         " an address; copy into a clone() of it");
  }
}

Tensor Tensor::copy_(const Tensor& src, const Context& context) const {
  detail::check_copy(*this, src);
  Tensor self = *this;  // above rank 6 this allocates, so it comes before the first write
  const CopyPlan plan(*this, src);
  if (overlap(*this, src) == Overlap::No) {
    execute(plan, *this, src, context);
  } else if (!plan.copies_onto_itself()) {
    copy_staged(*this, src, context);
  }
  return self;
}

Tensor Tensor::fill_(const Scalar& value, const Context& context) const {
  return fill("fill_", *this, value, context);
}

Tensor Tensor::zero_(const Context& context) const { return fill("zero_", *this, 0, context); }

Tensor Tensor::copied(const char* operation, Device device, ScalarType dtype, MemoryFormat format,
                      const Context& context) const {
  check_convertible(operation, checked(operation), dtype);
  if (is_sparse() && format == MemoryFormat::Preserve) {
    return detail::copy_sparse(*this, device, dtype, context);
  }
  strided(operation);
  Tensor result =
      detail::make_tensor(operation, dtype, sizes_, detail::strides_like(operation, *this, format),
                          device, context.allocator, context.stream);
  execute(CopyPlan(result, *this), result, *this, context);
  return result;
}

Tensor Tensor::converted(Device device, ScalarType dtype, const Context& context) const {
  checked("to");
  device = detail::resolve_device("to", device);
  if (device == this->device() && dtype == dtype_) return *this;
  return copied("to", device, dtype, MemoryFormat::Preserve, context);
}

Tensor Tensor::clone(const Context& context) const {
  return clone(MemoryFormat::Preserve, context);
}

Tensor Tensor::contiguous(const Context& context) const {
  return contiguous(MemoryFormat::Contiguous, context);
}

Tensor Tensor::to(Device device, const Context& context) const {
  return converted(device, dtype_, context);
}

Tensor Tensor::cpu(const Context& context) const {
  return converted(Device::cpu(), dtype_, context);
}

void Tensor::read_into(void* values, ScalarType dtype, const Context& context) const {
  check_convertible("to_vector", strided("to_vector"), dtype);
  from_blob(values, sizes_, {.dtype = dtype}).copy_(*this, detail::host_context(context));
}

Scalar Tensor::item(const Context& context) const {
  if (strided("item").numel() != 1) {
    fail(ErrorCode::InvalidArgument, "item", *this, " has ", numel(),
         " elements, not 1; select() one, or use to_vector()");
  }
  if (is_cpu()) return Scalar::load(dtype_, data_ptr());
  ComplexDouble widest;
  read_into(&widest, dtype_, context);
  return Scalar::load(dtype_, &widest);
}

}  // namespace plait
