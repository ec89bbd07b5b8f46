#include <plait/factories.h>

#include <utility>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/sparse/sparse.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using detail::fail;
using detail::TensorAccess;

void check_layout(const char* operation, Layout layout) {
  if (layout != Layout::Strided) {
    fail(ErrorCode::Unsupported, operation, "cannot make a ", layout, " tensor; make a strided one",
         layout == Layout::Sparse ? " and call to_sparse()" : "");
  }
}

bool wants_sparse(const TensorOptions& options) { return options.layout == Layout::Sparse; }

bool wants_sparse(const char* operation, const Tensor& source, const TensorOptions& options) {
  TensorAccess::check_defined(operation, source);
  return options.layout.value_or(source.layout()) == Layout::Sparse;
}

Tensor make_sparse(const char* operation, const Dims& sizes, const TensorOptions& options,
                   ScalarType dtype = kFloat32, Device device = Device::cpu()) {
  return detail::empty_sparse(operation, options.dtype.value_or(dtype), sizes,
                              detail::resolve_device(operation, options.device.value_or(device)),
                              options);
}

Tensor make_sparse_like(const char* operation, const Tensor& source, const TensorOptions& options) {
  return make_sparse(operation, source.sizes(), options, source.scalar_type(), source.device());
}

Tensor make(const char* operation, const Dims& sizes, const TensorOptions& options) {
  check_layout(operation, options.layout.value_or(Layout::Strided));
  const ScalarType dtype = options.dtype.value_or(kFloat32);
  const std::int64_t width = element_size(dtype);
  const std::int64_t nbytes = detail::checked_numel(operation, sizes, width) * width;
  const Device device = detail::resolve_device(operation, options.device.value_or(Device::cpu()));
  Tensor tensor = TensorAccess::unattached(dtype, sizes.size());
  TensorAccess::set_row_major(tensor, sizes.data(), sizes.size());
  if (options.memory_format) {
    TensorAccess::strides_to_set(tensor) =
        detail::format_strides(operation, sizes, *options.memory_format);
  }
  TensorAccess::attach(tensor, detail::allocate_storage(operation, nbytes, device,
                                                        options.allocator, options.stream));
  return tensor;
}

Tensor make_like(const char* operation, const Tensor& source, const TensorOptions& options) {
  TensorAccess::check_defined(operation, source);
  check_layout(operation, options.layout.value_or(source.layout()));
  const MemoryFormat format = options.memory_format.value_or(MemoryFormat::Preserve);
  return detail::make_tensor(
      operation, options.dtype.value_or(source.scalar_type()), TensorAccess::sizes(source),
      detail::strides_like(operation, source, format),
      detail::resolve_device(operation, options.device.value_or(source.device())),
      options.allocator, options.stream);
}

}  // namespace

Tensor detail::make_tensor(const char* operation, ScalarType dtype, const Dims& sizes, Dims strides,
                           Device device, const std::shared_ptr<Allocator>& allocator,
                           const Stream& stream) {
  const std::int64_t width = element_size(dtype);
  const std::int64_t nbytes = checked_numel(operation, sizes, width) * width;
  return TensorAccess::make(allocate_storage(operation, nbytes, device, allocator, stream), dtype,
                            sizes, std::move(strides));
}

std::shared_ptr<Allocator> detail::allocator_for(const char* operation, const Context& context,
                                                 Device device) {
  if (!context.allocator) return nullptr;
  const Device own = context.allocator->device();
  const bool serves = own.type() == device.type() && resolve_device(operation, own) == device;
  return serves ? context.allocator : nullptr;
}

Tensor detail::make_temporary(const char* operation, ScalarType dtype, const Dims& sizes,
                              Device device, const Context& context) {
  checked_numel(operation, sizes);
  return make_tensor(operation, dtype, sizes,
                     format_strides(operation, sizes, MemoryFormat::Contiguous), device,
                     allocator_for(operation, context, device), context.stream);
}

Tensor detail::staged(const char* operation, const Tensor& tensor, ScalarType dtype, Device device,
                      const Context& context) {
  if (tensor.scalar_type() == dtype && tensor.device() == device && tensor.is_contiguous()) {
    return tensor;
  }
  return make_temporary(operation, dtype, tensor.sizes(), device, context)
      .copy_(tensor, blocking(context));
}

Dims detail::strides_like(const char* operation, const Tensor& source, MemoryFormat format) {
  const Dims& sizes = TensorAccess::sizes(source);
  if (format == MemoryFormat::Preserve && source.is_sparse()) format = MemoryFormat::Contiguous;
  return format == MemoryFormat::Preserve ? dense_strides_like(sizes, TensorAccess::strides(source))
                                          : format_strides(operation, sizes, format);
}

Context detail::blocking(Context context) {
  context.non_blocking = false;
  return context;
}

Context detail::host_context(const Context& context) {
  Context host = blocking(context);
  host.allocator = allocator_for("cpu", context, Device::cpu());
  return host;
}

Tensor empty(const Dims& sizes, const TensorOptions& options) {
  if (wants_sparse(options)) return make_sparse("empty", sizes, options);
  return make("empty", sizes, options);
}

Tensor zeros(const Dims& sizes, const TensorOptions& options) {
  if (wants_sparse(options)) return make_sparse("zeros", sizes, options);
  return make("zeros", sizes, options).zero_({.stream = options.stream});
}

Tensor ones(const Dims& sizes, const TensorOptions& options) {
  return make("ones", sizes, options).fill_(1, {.stream = options.stream});
}

Tensor full(const Dims& sizes, const Scalar& value, const TensorOptions& options) {
  return make("full", sizes, options).fill_(value, {.stream = options.stream});
}

Tensor empty_like(const Tensor& source, const TensorOptions& options) {
  if (wants_sparse("empty_like", source, options)) {
    return make_sparse_like("empty_like", source, options);
  }
  return make_like("empty_like", source, options);
}

Tensor zeros_like(const Tensor& source, const TensorOptions& options) {
  if (wants_sparse("zeros_like", source, options)) {
    return make_sparse_like("zeros_like", source, options);
  }
  return make_like("zeros_like", source, options).zero_({.stream = options.stream});
}

Tensor ones_like(const Tensor& source, const TensorOptions& options) {
  return make_like("ones_like", source, options).fill_(1, {.stream = options.stream});
}

Tensor full_like(const Tensor& source, const Scalar& value, const TensorOptions& options) {
  return make_like("full_like", source, options).fill_(value, {.stream = options.stream});
}

Tensor detail::from_values(const void* values, std::size_t count, ScalarType dtype,
                           const TensorOptions& options) {
  TensorOptions target = options;
  target.dtype = options.dtype.value_or(dtype);
  return make("from_values", {count}, target)
      .copy_(from_blob(values, dtype, true, {count}, {}), {.stream = options.stream});
}

Tensor detail::from_blob(const void* data, std::optional<ScalarType> pointee, bool read_only,
                         const Dims& sizes, const BlobOptions& options) {
  constexpr const char* kOperation = "from_blob";
  if (!options.dtype && !pointee) {
    fail(ErrorCode::InvalidArgument, kOperation, "an untyped pointer needs {.dtype = ..}");
  }
  const ScalarType dtype = options.dtype ? *options.dtype : *pointee;
  const std::int64_t width = element_size(dtype);
  if (pointee && element_size(*pointee) != width && element_size(*pointee) != 1) {
    fail(ErrorCode::InvalidArgument, kOperation, "the pointer is to ", *pointee,
         " but the dtype is ", dtype, "; use to() to convert, or pass a void* to reinterpret");
  }
  return wrap_memory(kOperation, data, dtype, read_only, sizes, options);
}

Tensor detail::wrap_memory(const char* operation, const void* data, ScalarType dtype,
                           bool read_only, const Dims& sizes, const BlobOptions& options) {
  const std::int64_t width = element_size(dtype);
  const bool has_elements = checked_numel(operation, sizes, width) > 0;
  Dims strides = options.strides.empty()
                     ? format_strides(operation, sizes, MemoryFormat::Contiguous)
                     : options.strides;
  const Reach reach = checked_reach(operation, sizes, strides, width);

  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const auto before = static_cast<std::uintptr_t>(-reach.low * width);
  const std::int64_t nbytes = has_elements ? (reach.high - reach.low + 1) * width : 0;
  if (has_elements && data == nullptr) {
    fail(ErrorCode::InvalidArgument, operation, "the pointer is null, for sizes ", sizes);
  }
  if (address % element_alignment(dtype) != 0) {
    fail(ErrorCode::InvalidArgument, operation, dtype, " needs an address aligned to ",
         element_alignment(dtype),
         " bytes; wrap the memory as uint8, then clone() and reinterpret()");
  }
  if (before > address || address - before > UINTPTR_MAX - static_cast<std::uintptr_t>(nbytes)) {
    fail(ErrorCode::OutOfRange, operation, "sizes ", sizes, " with strides ", strides,
         " reach outside the address space");
  }
  const Device device = resolve_device(operation, options.device.value_or(Device::cpu()));
  auto* lowest = static_cast<std::byte*>(const_cast<void*>(data)) - before;
  return TensorAccess::make(wrap_storage(lowest, nbytes, device, options.owner), dtype, sizes,
                            std::move(strides), -reach.low, read_only);
}

}  // namespace plait
