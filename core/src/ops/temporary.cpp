#include "core/src/ops/temporary.h"

#include "core/src/ops/operation.h"
#include "core/src/tensor/make_tensor.h"

namespace plait::detail {

Temporary::Temporary(const Operation& call, ScalarType dtype, const Dims& sizes,
                     const Tensor* like) {
  allocate(call, dtype, sizes, like);
}

Temporary::Temporary(const Operation& call, const Tensor& source, ScalarType dtype) {
  if (source.scalar_type() == dtype && source.device() == call.device() && source.is_contiguous()) {
    tensor_ = source;
    return;
  }
  allocate(call, dtype, source.sizes(), nullptr);
  tensor_.copy_(source, blocking(call.context()));
}

void Temporary::allocate(const Operation& call, ScalarType dtype, const Dims& sizes,
                         const Tensor* like) {
  const std::int64_t width = element_size(dtype);
  const std::int64_t nbytes = checked_numel(call.name(), sizes, width) * width;
  const Context& context = call.context();
  if (call.device().is_cuda()) {
    tensor_ = make_tensor(call.name(), dtype, sizes, strides_following(sizes, like), call.device(),
                          allocator_for(call.name(), context, call.device()), context.stream);
    return;
  }
  storage_.emplace(
      StorageHeader{memory_.emplace(context, nbytes).data(), nbytes, call.device(), 2});
  tensor_ =
      TensorAccess::make(StorageRef(&*storage_), dtype, sizes, strides_following(sizes, like));
}

Dims strides_following(const Dims& sizes, const Tensor* like) {
  if (like == nullptr || like->is_contiguous() || like->numel() == 0) {
    return format_strides("", sizes, MemoryFormat::Contiguous);
  }
  Dims strides = Dims::filled(sizes.size(), 0);
  const std::int64_t added = std::ssize(sizes) - like->dim();
  for (std::int64_t d = 0; d < like->dim(); ++d) {
    if (like->size(d) > 1 || sizes[added + d] == 1) strides[added + d] = like->stride(d);
  }
  return dense_strides_like(sizes, strides);
}

}  // namespace plait::detail
