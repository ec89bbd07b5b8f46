// DLPack descriptors of any contents. Elements are touched only if all lie in the target's buffer.

#include <plait/interop/dlpack.h>
#include <plait/interop/dlpack_abi.h>

#include <algorithm>
#include <optional>

#include "tests/fuzz/target.h"
#include "tests/support/view_check.h"

namespace plait::test::fuzz {
namespace {

namespace abi = dlpack;

constexpr std::int64_t kBufferBytes = 8192;
constexpr std::int64_t kMaxElements = 4096;

struct Known {
  int code;  // from dlpack.h
  ScalarType dtype;
};
constexpr Known kKnown[] = {{0, kInt8},         {0, kInt16},           {0, kInt32},
                            {0, kInt64},        {1, kUInt8},           {1, kUInt16},
                            {1, kUInt32},       {1, kUInt64},          {2, kFloat16},
                            {2, kFloat32},      {2, kFloat64},         {4, kBFloat16},
                            {5, kComplex32},    {5, kComplex64},       {5, kComplex128},
                            {6, kBool},         {10, kFloat8_e4m3fn},  {11, kFloat8_e4m3fnuz},
                            {12, kFloat8_e5m2}, {13, kFloat8_e5m2fnuz}};

std::optional<ScalarType> dtype_of(abi::DataType type) {
  for (const auto [code, dtype] : kKnown) {
    if (code == static_cast<int>(type.code) && 8 * element_size(dtype) == type.bits &&
        type.lanes == 1) {
      return dtype;
    }
  }
  return std::nullopt;
}

/// Owns what a descriptor points to. Each list has its exact length, so that ASan guards it.
struct Producer {
  explicit Producer(Choices& choices) {
    const auto usually = [&](std::int64_t value) { return choices.mostly(value, value); };
    const Known type = choices.among(kKnown);
    const std::int64_t width = element_size(type.dtype);
    tensor.dtype = {static_cast<abi::TypeCode>(usually(type.code)),
                    static_cast<std::uint8_t>(usually(8 * width)),
                    static_cast<std::uint16_t>(usually(1))};
    tensor.device = {static_cast<abi::DeviceKind>(choices.one_in(8) ? choices.mostly(0, 18) : 1),
                     static_cast<std::int32_t>(usually(0))};
    tensor.ndim = static_cast<std::int32_t>(choices.mostly(0, choices.one_in(8) ? 17 : 4));
    sizes.resize(std::clamp(tensor.ndim, 0, 17));
    strides.resize(sizes.size());
    for (std::size_t d = 0; d < sizes.size(); ++d) {
      sizes[d] = choices.one_in(2) ? choices.mostly(0, 12) : choices.between(1, 2);
      strides[d] = choices.mostly(-24, 24);
    }
    tensor.shape = choices.one_in(64) ? nullptr : sizes.data();
    tensor.strides = choices.one_in(4) ? nullptr : strides.data();
    tensor.data = choices.one_in(64) ? nullptr : buffer.data();
    tensor.byte_offset = usually(choices.between(0, kBufferBytes / width) * width);
    if (tensor.strides != nullptr) return;
    std::uint64_t step = 1;
    for (std::size_t d = sizes.size(); d-- > 0; step *= sizes[d]) {
      strides[d] = static_cast<std::int64_t>(step);
    }
  }

  /// Whether this is a tensor on the CPU that lies in the buffer, and is small enough to read.
  bool is_sound() const {
    const std::optional<ScalarType> dtype = dtype_of(tensor.dtype);
    if (!dtype || tensor.device.device_type != abi::DeviceKind::Cpu || tensor.ndim < 0 ||
        tensor.ndim > kMaxRank || tensor.shape == nullptr || tensor.data == nullptr ||
        tensor.byte_offset % element_size(*dtype) != 0) {
      return false;
    }
    const auto width = static_cast<double>(element_size(*dtype));
    auto lowest = static_cast<double>(tensor.byte_offset);
    double highest = lowest;
    double count = 1;
    for (std::size_t d = 0; d < sizes.size(); ++d) {
      if (sizes[d] <= 0) return false;
      count *= static_cast<double>(sizes[d]);
      (strides[d] < 0 ? lowest : highest) += static_cast<double>(sizes[d] - 1) * width * strides[d];
    }
    return count <= kMaxElements && lowest >= 0 && highest + width <= kBufferBytes;
  }

  std::string elements(std::int64_t width) const {
    std::string bytes;
    for (const std::int64_t offset : element_offsets(sizes, strides)) {
      bytes.append(buffer, tensor.byte_offset + offset * width, width);
    }
    return bytes;
  }

  static inline const std::string kNoise = noise(kBufferBytes, 1);
  std::string buffer = kNoise;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;
  abi::Descriptor tensor = {};
  int releases = 0;
};

void check_import(const Producer& producer, const Tensor& x, bool read_only) {
  require(x.scalar_type() == dtype_of(producer.tensor.dtype), "the dtype is as described");
  require(x.sizes() == Dims(producer.sizes), "the sizes are as described");
  require(x.is_read_only() == read_only, "the read-only flag is kept");
  if (x.numel() > 0) {
    require(x.strides() == Dims(producer.strides), "the strides are as described");
    require(reinterpret_cast<std::uintptr_t>(x.data_ptr()) -
                    reinterpret_cast<std::uintptr_t>(producer.tensor.data) ==
                producer.tensor.byte_offset,
            "byte_offset is honoured");
  }
  if (!x.is_cpu()) return;

  const Tensor again = from_dlpack(to_dlpack(x));
  require(again.spec() == x.spec() && again.is_read_only() == read_only &&
              (x.numel() == 0 || again.data_ptr() == x.data_ptr()),
          "an export describes the same tensor");
  require(succeeds([&] { from_legacy_dlpack(to_legacy_dlpack(x)); }) != read_only,
          "a legacy export is refused only for a read-only tensor");
  if (x.numel() > 0 && !producer.is_sound()) return;

  const std::string expected = x.numel() > 0 ? producer.elements(x.element_size()) : "";
  require(gather(x.clone()) == expected && gather(again) == expected, "the elements are kept");
  require(succeeds([&] { x.zero_(); }) != read_only, "only a read-only tensor refuses writes");
  require(gather(x) == (read_only ? expected : std::string(expected.size(), '\0')),
          "a write reaches the producer's memory");
}

void run(Choices& choices) {
  const bool legacy = choices.one_in(4);
  const abi::Version version = {static_cast<std::uint32_t>(choices.mostly(1, 1)),
                                static_cast<std::uint32_t>(choices.mostly(0, 3))};
  const auto flags = static_cast<std::uint64_t>(choices.mostly(0, 7));
  Producer producer(choices);
  const auto release = [](auto* self) { ++static_cast<Producer*>(self->manager_ctx)->releases; };
  abi::Managed managed = {version, &producer, release, flags, producer.tensor};
  abi::LegacyManaged old = {producer.tensor, &producer, release};

  Tensor x;
  const bool imported = succeeds([&] {
    x = legacy ? from_legacy_dlpack(reinterpret_cast<DLManagedTensor*>(&old))
               : from_dlpack(reinterpret_cast<DLManagedTensorVersioned*>(&managed));
  });
  const bool known_version = legacy || version.major == 1;
  if (imported) {
    require(known_version, "another major version is refused");
    check_import(producer, x, !legacy && flags % 2 == 1);
    require(producer.releases == 0, "the producer's memory outlives the tensor");
    x = Tensor();
  } else {
    require(!known_version || !producer.is_sound(), "a sound descriptor is accepted");
  }
  require(producer.releases == 1, "the deleter is called exactly once");
}

}  // namespace

const Target kDlpack = {"dlpack", run, noise_seeds};

}  // namespace plait::test::fuzz
