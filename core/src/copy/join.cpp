#include <plait/factories.h>
#include <plait/join.h>

#include "core/src/base/message.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using detail::fail;
using detail::TensorAccess;

/// Checks what `cat` and `stack` both need, and returns the dtype of the result.
ScalarType common_dtype(const char* operation, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail(ErrorCode::InvalidArgument, operation, "the list of tensors is empty");
  TensorAccess::check_strided(operation, tensors[0]);
  ScalarType dtype = tensors[0].scalar_type();
  for (const Tensor& tensor : tensors) {
    TensorAccess::check_strided(operation, tensor);
    if (tensor.device() != tensors[0].device()) {
      fail(ErrorCode::InvalidArgument, operation, "the tensors are on ", tensors[0].device(),
           " and on ", tensor.device(), "; move them to one device with to()");
    }
    dtype = promote_types(dtype, tensor.scalar_type());
  }
  return dtype;
}

Tensor concatenate(const char* operation, const std::vector<Tensor>& parts, std::int64_t dim,
                   ScalarType dtype, const Context& context) {
  const Tensor& first = parts[0];
  const std::size_t axis = TensorAccess::axis(operation, first, dim);
  Dims sizes = first.sizes();
  MemoryFormat format = first.suggest_memory_format();
  std::int64_t total = 0;
  for (const Tensor& part : parts) {
    if (part.dim() == first.dim()) sizes[axis] = part.size(dim);
    if (part.sizes() != sizes) {
      fail(ErrorCode::InvalidArgument, operation, first, " and ", part, " may differ only in dim ",
           dim);
    }
    if (__builtin_add_overflow(total, sizes[axis], &total)) {
      fail(ErrorCode::InvalidArgument, operation, "the sizes in dim ", dim, " add up past int64");
    }
    if (part.suggest_memory_format() != format) format = MemoryFormat::Contiguous;
  }
  sizes[axis] = total;

  Tensor result = empty(sizes, {.dtype = dtype,
                                .device = first.device(),
                                .memory_format = format,
                                .allocator = context.allocator,
                                .stream = context.stream});
  std::int64_t start = 0;
  for (const Tensor& part : parts) {
    result.narrow(dim, start, part.size(dim)).copy_(part, context);
    start += part.size(dim);
  }
  return result;
}

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim, const Context& context) try {
  const ScalarType dtype = common_dtype("cat", tensors);
  // As in PyTorch, a tensor of sizes [0] joins anything, so that it can start a growing cache.
  std::vector<Tensor> parts = tensors;
  std::erase_if(parts, [](const Tensor& t) { return t.dim() == 1 && t.numel() == 0; });
  return concatenate("cat", parts.empty() ? tensors : parts, dim, dtype, context);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("cat");
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim, const Context& context) try {
  const ScalarType dtype = common_dtype("stack", tensors);
  for (const Tensor& tensor : tensors) {
    if (tensor.sizes() != tensors[0].sizes()) {
      fail(ErrorCode::InvalidArgument, "stack", tensors[0], " and ", tensor,
           " differ in sizes; cat() joins those that differ in one dim");
    }
  }
  Dims sizes = tensors[0].unsqueeze(dim).sizes();
  const std::int64_t axis = dim < 0 ? dim + tensors[0].dim() + 1 : dim;
  sizes[axis] = static_cast<std::int64_t>(tensors.size());
  // As in PyTorch, joining along the axis that follows and splitting it keeps channels-last.
  if (axis < tensors[0].dim())
    return concatenate("stack", tensors, axis, dtype, context).view(sizes);
  std::vector<Tensor> parts;
  parts.reserve(tensors.size());
  for (const Tensor& tensor : tensors) parts.push_back(tensor.unsqueeze(axis));
  return concatenate("stack", parts, axis, dtype, context);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted("stack");
}

}  // namespace plait
