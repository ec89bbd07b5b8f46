// Compiles only if plait's statement of DLPack's layout agrees with the real header, which
// test_exchange.py takes from PyTorch.

#include <ATen/dlpack.h>
#include <plait/interop/dlpack.h>
#include <plait/interop/dlpack_abi.h>

#include <cstddef>

using namespace plait::dlpack;

#define SAME_TYPE(Ours, Real) \
  static_assert(sizeof(Ours) == sizeof(Real) && alignof(Ours) == alignof(Real))
#define SAME_MEMBER(Ours, Real, member)                             \
  static_assert(offsetof(Ours, member) == offsetof(Real, member) && \
                sizeof(Ours::member) == sizeof(Real::member))
#define SAME_VALUE(ours, real) static_assert(static_cast<long>(ours) == static_cast<long>(real))

static_assert(kVersion.major == DLPACK_MAJOR_VERSION && kVersion.minor <= DLPACK_MINOR_VERSION);

SAME_TYPE(Version, DLPackVersion);
SAME_MEMBER(Version, DLPackVersion, major);
SAME_MEMBER(Version, DLPackVersion, minor);

SAME_TYPE(Place, DLDevice);
SAME_MEMBER(Place, DLDevice, device_type);
SAME_MEMBER(Place, DLDevice, device_id);

SAME_TYPE(DataType, DLDataType);
SAME_MEMBER(DataType, DLDataType, code);
SAME_MEMBER(DataType, DLDataType, bits);
SAME_MEMBER(DataType, DLDataType, lanes);

SAME_TYPE(Descriptor, DLTensor);
SAME_MEMBER(Descriptor, DLTensor, data);
SAME_MEMBER(Descriptor, DLTensor, device);
SAME_MEMBER(Descriptor, DLTensor, ndim);
SAME_MEMBER(Descriptor, DLTensor, dtype);
SAME_MEMBER(Descriptor, DLTensor, shape);
SAME_MEMBER(Descriptor, DLTensor, strides);
SAME_MEMBER(Descriptor, DLTensor, byte_offset);

SAME_TYPE(Managed, DLManagedTensorVersioned);
SAME_MEMBER(Managed, DLManagedTensorVersioned, version);
SAME_MEMBER(Managed, DLManagedTensorVersioned, manager_ctx);
SAME_MEMBER(Managed, DLManagedTensorVersioned, deleter);
SAME_MEMBER(Managed, DLManagedTensorVersioned, flags);
SAME_MEMBER(Managed, DLManagedTensorVersioned, dl_tensor);

SAME_TYPE(LegacyManaged, DLManagedTensor);
SAME_MEMBER(LegacyManaged, DLManagedTensor, dl_tensor);
SAME_MEMBER(LegacyManaged, DLManagedTensor, manager_ctx);
SAME_MEMBER(LegacyManaged, DLManagedTensor, deleter);

SAME_VALUE(kReadOnlyFlag, DLPACK_FLAG_BITMASK_READ_ONLY);
SAME_VALUE(kCopiedFlag, DLPACK_FLAG_BITMASK_IS_COPIED);
SAME_VALUE(DeviceKind::Cpu, kDLCPU);
SAME_VALUE(DeviceKind::Cuda, kDLCUDA);
SAME_VALUE(DeviceKind::CudaHost, kDLCUDAHost);
SAME_VALUE(DeviceKind::RocmHost, kDLROCMHost);
SAME_VALUE(DeviceKind::CudaManaged, kDLCUDAManaged);
SAME_VALUE(TypeCode::Int, kDLInt);
SAME_VALUE(TypeCode::UInt, kDLUInt);
SAME_VALUE(TypeCode::Float, kDLFloat);
SAME_VALUE(TypeCode::BFloat, kDLBfloat);
SAME_VALUE(TypeCode::ComplexFloat, kDLComplex);
SAME_VALUE(TypeCode::Boolean, kDLBool);
SAME_VALUE(TypeCode::E4M3Fn, kDLFloat8_e4m3fn);
SAME_VALUE(TypeCode::E4M3Fnuz, kDLFloat8_e4m3fnuz);
SAME_VALUE(TypeCode::E5M2, kDLFloat8_e5m2);
SAME_VALUE(TypeCode::E5M2Fnuz, kDLFloat8_e5m2fnuz);

// plait's declarations name the real types.
DLTensor described(const plait::Tensor& tensor) { return plait::to_dlpack(tensor)->dl_tensor; }
