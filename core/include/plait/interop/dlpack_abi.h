#pragma once

// The memory layout of DLPack 1.x, for programs that lack its header: distributions still ship 0.x.
// The names cannot clash with the real ones. Use `reinterpret_cast` between the two.

#include <plait/attributes.h>

#include <cstdint>

namespace plait::dlpack {

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

/// What plait writes: 1.1 added the float8 codes, and 1.2 requires strides.
inline constexpr Version kVersion = {1, 2};

enum class DeviceKind : std::int32_t {
  Cpu = 1,
  Cuda = 2,
  CudaHost = 3,
  RocmHost = 11,
  CudaManaged = 13
};

struct Place {
  DeviceKind device_type;
  std::int32_t device_id;
};

enum class TypeCode : std::uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  BFloat = 4,
  ComplexFloat = 5,
  Boolean = 6,
  E4M3Fn = 10,
  E4M3Fnuz = 11,
  E5M2 = 12,
  E5M2Fnuz = 13,
};

struct DataType {
  TypeCode code;
  std::uint8_t bits;
  std::uint16_t lanes;

  friend bool operator==(DataType, DataType) = default;
};

/// `DLTensor`
struct Descriptor {
  void* data;
  Place device;
  std::int32_t ndim;
  DataType dtype;
  std::int64_t* shape;
  std::int64_t* strides;  // in elements; null means row-major
  std::uint64_t byte_offset;
};

inline constexpr std::uint64_t kReadOnlyFlag = 1;
inline constexpr std::uint64_t kCopiedFlag = 2;

/// `DLManagedTensorVersioned`. Every major version keeps the first three members where they are.
struct Managed {
  Version version;
  void* manager_ctx;
  void (*deleter)(Managed*);
  std::uint64_t flags;
  Descriptor dl_tensor;
};

/// `DLManagedTensor`
struct LegacyManaged {
  Descriptor dl_tensor;
  void* manager_ctx;
  void (*deleter)(LegacyManaged*);
};

/// Gives either kind back to its producer, which need not have a deleter.
template <class AnyManaged>
void release(AnyManaged* managed) noexcept {
  if (managed->deleter != nullptr) managed->deleter(managed);
}

}  // namespace plait::dlpack
