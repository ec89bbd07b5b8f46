#include <plait/factories.h>
#include <plait/interop/dlpack.h>
#include <plait/interop/dlpack_abi.h>

#include <algorithm>
#include <memory>
#include <span>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/tensor/extents.h"
#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/tensor_access.h"

namespace plait {
namespace {

using namespace dlpack;
using detail::fail;
using detail::TensorAccess;

constexpr const char* kExport = "to_dlpack";
constexpr const char* kImport = "from_dlpack";

std::optional<TypeCode> type_code(ScalarType dtype) {
  if (dtype == kBool) return TypeCode::Boolean;
  if (dtype == kBFloat16) return TypeCode::BFloat;
  if (dtype == kFloat8_e4m3fn) return TypeCode::E4M3Fn;
  if (dtype == kFloat8_e4m3fnuz) return TypeCode::E4M3Fnuz;
  if (dtype == kFloat8_e5m2) return TypeCode::E5M2;
  if (dtype == kFloat8_e5m2fnuz) return TypeCode::E5M2Fnuz;
  if (is_floating_type(dtype)) return TypeCode::Float;
  if (is_complex_type(dtype)) return TypeCode::ComplexFloat;
  if (is_integral_type(dtype)) return is_signed_type(dtype) ? TypeCode::Int : TypeCode::UInt;
  return std::nullopt;
}

std::optional<DataType> data_type(ScalarType dtype) {
  const std::optional<TypeCode> code = type_code(dtype);
  if (!code) return std::nullopt;
  return DataType{*code, static_cast<std::uint8_t>(8 * element_size(dtype)), 1};
}

// Export

/// PyTorch aborts on any negative stride, so those that are never stepped along are replaced: what
/// `is_contiguous()` accepts is then safe to hand over.
Dims exported_strides(const Tensor& tensor) {
  Dims strides = tensor.strides();
  const Dims& sizes = TensorAccess::sizes(tensor);
  const bool is_empty = tensor.numel() == 0;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (strides[d] < 0 && (is_empty || sizes[d] == 1)) strides[d] = 1;
  }
  return strides;
}

void hand_over(const Tensor& tensor, const DLPackOptions& options) {
  if (!options.consumer_stream) return;
  detail::with_backend(tensor.device(),
                       [&](auto backend) { backend.hand_over(tensor, *options.consumer_stream); });
}

template <class AnyManaged>
AnyManaged* exported(const Tensor& tensor, const DLPackOptions& options) {
  TensorAccess::check_strided(kExport, tensor);
  const std::optional<DataType> dtype = data_type(tensor.scalar_type());
  if (!dtype) {
    fail(ErrorCode::Unsupported, kExport, "DLPack has no dtype for ", tensor,
         "; reinterpret() it as integers of the same width");
  }
  hand_over(tensor, options);

  struct Export {
    Tensor tensor;
    Dims sizes;
    Dims strides;
    AnyManaged managed = {};
  };
  auto* const state = new Export{tensor, tensor.sizes(), exported_strides(tensor)};
  state->managed.manager_ctx = state;
  state->managed.deleter = [](AnyManaged* self) { delete static_cast<Export*>(self->manager_ctx); };
  // The offset goes into the pointer, as consumers that ignore byte_offset are common.
  state->managed.dl_tensor = {.data = tensor.numel() > 0 ? TensorAccess::data(tensor) : nullptr,
                              .device = {tensor.is_cuda() ? DeviceKind::Cuda : DeviceKind::Cpu,
                                         tensor.device().index().value_or(0)},
                              .ndim = static_cast<std::int32_t>(tensor.dim()),
                              .dtype = *dtype,
                              .shape = state->sizes.data(),
                              .strides = state->strides.data(),
                              .byte_offset = 0};
  return &state->managed;
}

// Import

ScalarType read_dtype(DataType type) {
  const auto* found = std::find_if(kScalarTypes.begin(), kScalarTypes.end(),
                                   [&](ScalarType dtype) { return data_type(dtype) == type; });
  if (found == kScalarTypes.end()) {
    fail(ErrorCode::Unsupported, kImport, "plait has no dtype with DLPack code ",
         static_cast<int>(type.code), ", ", static_cast<int>(type.bits), " bits and ",
         static_cast<int>(type.lanes), " lanes; convert it, or view it as uint8, before exporting");
  }
  return *found;
}

Device read_device(Place place) {
  switch (place.device_type) {
    case DeviceKind::Cpu:
    case DeviceKind::CudaHost:
    case DeviceKind::RocmHost:
      return Device::cpu();
    case DeviceKind::Cuda:
    case DeviceKind::CudaManaged:
      if (place.device_id < 0 || place.device_id > CudaDevice::kMaxIndex) {
        fail(ErrorCode::InvalidArgument, kImport, "the GPU's index is ", place.device_id,
             ", not from 0 to ", CudaDevice::kMaxIndex);
      }
      return Device::cuda(place.device_id);
  }
  fail(ErrorCode::Unsupported, kImport, "DLPack device type ", static_cast<int>(place.device_type),
       " is neither the CPU nor CUDA; move the tensor to one of those before exporting");
}

Dims read_sizes(const Descriptor& source) {
  if (source.ndim < 0 || source.ndim > kMaxRank) {
    fail(ErrorCode::InvalidArgument, kImport, "the rank is ", source.ndim, ", not from 0 to ",
         kMaxRank);
  }
  if (source.ndim > 0 && source.shape == nullptr) {
    fail(ErrorCode::InvalidArgument, kImport, "the shape is null, at rank ", source.ndim);
  }
  return std::span(source.shape, source.ndim);
}

void* first_element(const Descriptor& source, ScalarType dtype) {
  if (source.data == nullptr) return nullptr;
  std::uintptr_t address = 0;
  if (__builtin_add_overflow(reinterpret_cast<std::uintptr_t>(source.data), source.byte_offset,
                             &address)) {
    fail(ErrorCode::OutOfRange, kImport, "the byte_offset of ", source.byte_offset,
         " reaches outside the address space");
  }
  if (address % element_alignment(dtype) != 0) {
    fail(ErrorCode::InvalidArgument, kImport, dtype, " needs an address aligned to ",
         element_alignment(dtype), " bytes; copy the array before exporting");
  }
  return reinterpret_cast<void*>(address);
}

template <class AnyManaged>
std::shared_ptr<const void> take(AnyManaged* managed) {
  if (managed == nullptr) fail(ErrorCode::InvalidArgument, kImport, "the pointer is null");
  return std::shared_ptr<AnyManaged>(managed, release<AnyManaged>);
}

Tensor imported(const Descriptor& source, bool read_only, std::shared_ptr<const void> owner) {
  const ScalarType dtype = read_dtype(source.dtype);
  const Dims sizes = read_sizes(source);
  BlobOptions options = {
      .dtype = dtype, .device = read_device(source.device), .owner = std::move(owner)};
  if (source.strides != nullptr) options.strides = std::span(source.strides, sizes.size());
  // An empty tensor's pointer may be anything.
  const bool is_empty = detail::checked_numel(kImport, sizes) == 0;
  return detail::wrap_memory(kImport, is_empty ? nullptr : first_element(source, dtype), dtype,
                             read_only, sizes, options);
}

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, const DLPackOptions& options) try {
  Managed* const managed = exported<Managed>(tensor, options);
  managed->version = kVersion;
  managed->flags = tensor.is_read_only() ? kReadOnlyFlag : 0;
  return reinterpret_cast<DLManagedTensorVersioned*>(managed);
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted(kExport);
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, const DLPackOptions& options) try {
  TensorAccess::check_defined(kExport, tensor);
  if (tensor.is_read_only()) {
    fail(ErrorCode::ReadOnly, kExport, tensor,
         " is read-only, which DLPack before 1.0 cannot say; export a clone()");
  }
  return reinterpret_cast<DLManagedTensor*>(exported<LegacyManaged>(tensor, options));
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted(kExport);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) try {
  auto* const source = reinterpret_cast<Managed*>(managed);
  std::shared_ptr<const void> owner = take(source);
  if (source->version.major != kVersion.major) {
    fail(ErrorCode::Unsupported, kImport, "the tensor is DLPack ", source->version.major, ".",
         source->version.minor, "; ask its producer for version 1");
  }
  return imported(source->dl_tensor, (source->flags & kReadOnlyFlag) != 0, std::move(owner));
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted(kImport);
}

Tensor from_legacy_dlpack(DLManagedTensor* managed) try {
  auto* const source = reinterpret_cast<LegacyManaged*>(managed);
  std::shared_ptr<const void> owner = take(source);
  return imported(source->dl_tensor, false, std::move(owner));
} catch (const std::bad_alloc&) {
  detail::throw_heap_exhausted(kImport);
}

}  // namespace plait
