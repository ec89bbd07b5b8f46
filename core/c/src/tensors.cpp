#include <plait/factories.h>
#include <plait/interop/dlpack.h>

#include <algorithm>

#include "handles.h"

using namespace plait;
using namespace plait::c;

namespace {

static_assert(PLAIT_MAX_RANK == kMaxRank);

ScalarType dtype_of(plait_dtype dtype) {
  if (dtype < 0 || dtype >= std::ssize(kScalarTypes) || !is_numeric_type(kScalarTypes[dtype])) {
    refuse(ErrorCode::InvalidArgument, dtype, " is no dtype, such as PLAIT_FLOAT32");
  }
  return kScalarTypes[dtype];
}

Dims dims_of(const int64_t* values, uint64_t rank, const char* name) {
  if (rank > PLAIT_MAX_RANK) {
    refuse(ErrorCode::InvalidArgument, "the rank is ", rank, ", but the most is ", kMaxRank);
  }
  return array_of(values, rank, name);
}

/// The caller's array, with the sizes of `tensor`.
template <class Void>
Tensor array_like(const Tensor& tensor, plait_dtype dtype, Void* data, uint64_t size) {
  Tensor array = from_blob(data, tensor.sizes(), {.dtype = dtype_of(dtype)});
  if (array.nbytes() != size) {
    refuse(ErrorCode::InvalidArgument, "the array has ", size, " bytes, but ", array, " takes ",
           array.nbytes());
  }
  return array;
}

}  // namespace

plait_status plait_tensor_create(plait_dtype dtype, const int64_t* sizes, uint64_t rank,
                                 const char* device, plait_tensor* tensor) {
  return give(__func__, tensor, [&] {
    const TensorOptions options = {.dtype = dtype_of(dtype), .device = device_of(device)};
    return zeros(dims_of(sizes, rank, "sizes"), options);
  });
}

// This function and plait_tensor_from_dlpack own their argument before they check any other.
plait_status plait_tensor_wrap(void* data, plait_dtype dtype, const int64_t* sizes, uint64_t rank,
                               const plait_wrap_options* options, plait_deleter deleter, void* user,
                               plait_tensor* tensor) {
  if (tensor != nullptr) *tensor = 0;
  return guard(__func__, [&] {
    BlobOptions blob;
    if (deleter != nullptr) blob.owner = std::shared_ptr<void>(user, deleter);
    check_not_null(tensor, kResult);
    const plait_wrap_options given = read_options(options, PLAIT_READ_ONLY);
    blob.dtype = dtype_of(dtype);
    blob.device = device_of(given.device);
    if (given.strides != nullptr) blob.strides = dims_of(given.strides, rank, "strides");
    const Tensor view = from_blob(data, dims_of(sizes, rank, "sizes"), blob);
    *tensor = add((given.flags & PLAIT_READ_ONLY) != 0 ? view.as_read_only() : view);
  });
}

plait_status plait_tensor_from_dlpack(DLManagedTensorVersioned* managed, plait_tensor* tensor) {
  if (tensor != nullptr) *tensor = 0;
  return guard(__func__, [&] {
    const Tensor view = from_dlpack(managed);
    check_not_null(tensor, kResult);
    *tensor = add(view);
  });
}

plait_status plait_tensor_to_dlpack(plait_tensor tensor, DLManagedTensorVersioned** managed) {
  return guard(__func__, [&] {
    required(managed, kResult) = nullptr;
    *managed = to_dlpack(*find<Tensor>(tensor));
  });
}

plait_status plait_tensor_get_info(plait_tensor tensor, plait_tensor_info* info) {
  return guard(__func__, [&] {
    const Tensor self = *find<Tensor>(tensor);
    plait_tensor_info facts = {};
    if (self.is_read_only()) facts.flags |= PLAIT_READ_ONLY;
    if (self.is_contiguous()) facts.flags |= PLAIT_CONTIGUOUS;
    facts.data = const_cast<void*>(self.data_ptr());
    facts.dtype = static_cast<std::uint8_t>(self.dtype());
    facts.gpu = self.device().index().value_or(-1);
    facts.element_size = self.element_size();
    facts.element_count = self.numel();
    facts.rank = self.dim();
    std::ranges::copy(self.sizes(), facts.sizes);
    std::ranges::copy(self.strides(), facts.strides);
    write_info(facts, info);
  });
}

plait_status plait_tensor_view(plait_tensor tensor, const int64_t* sizes, uint64_t rank,
                               plait_tensor* view) {
  return give(__func__, view,
              [&] { return find<Tensor>(tensor)->view(dims_of(sizes, rank, "sizes")); });
}

plait_status plait_tensor_permute(plait_tensor tensor, const int64_t* dims, uint64_t rank,
                                  plait_tensor* view) {
  return give(__func__, view,
              [&] { return find<Tensor>(tensor)->permute(dims_of(dims, rank, "dims")); });
}

plait_status plait_tensor_slice(plait_tensor tensor, int64_t dim, int64_t start, int64_t stop,
                                int64_t step, plait_tensor* view) {
  return give(__func__, view, [&] { return find<Tensor>(tensor)->slice(dim, start, stop, step); });
}

plait_status plait_tensor_copy(plait_tensor destination, plait_tensor source) {
  return guard(__func__, [&] { find<Tensor>(destination)->copy_(*find<Tensor>(source)); });
}

plait_status plait_tensor_read(plait_tensor tensor, plait_dtype dtype, void* data, uint64_t size) {
  return guard(__func__, [&] {
    const Tensor source = *find<Tensor>(tensor);
    array_like(source, dtype, data, size).copy_(source);
  });
}

plait_status plait_tensor_write(plait_tensor tensor, plait_dtype dtype, const void* data,
                                uint64_t size) {
  return guard(__func__, [&] {
    const Tensor destination = *find<Tensor>(tensor);
    destination.copy_(array_like(destination, dtype, data, size));
  });
}
