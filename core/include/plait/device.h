#pragma once

#include <plait/attributes.h>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

namespace plait {

enum class DeviceType : std::int8_t { CPU, CUDA };

namespace detail {

[[noreturn]] PLAIT_API void throw_bad_device_index(int index);

}  // namespace detail

/// One particular GPU. Naming it does not check that it exists.
class CudaDevice {
 public:
  static constexpr int kMaxIndex = 127;

  /// Throws unless `index` is from 0 to `kMaxIndex`.
  constexpr explicit CudaDevice(int index) : index_(static_cast<std::int8_t>(index)) {
    if (index < 0 || index > kMaxIndex) detail::throw_bad_device_index(index);
  }

  constexpr int index() const noexcept { return index_; }

  friend constexpr bool operator==(CudaDevice, CudaDevice) = default;

 private:
  std::int8_t index_;
};

/// `cpu`, `cuda:N`, or `cuda`: whichever GPU is current when a tensor is made.
class Device {
 public:
  constexpr Device(CudaDevice device) noexcept : Device(device.index()) {}

  static constexpr Device cpu() noexcept { return Device(kCpu); }
  static constexpr Device cuda() noexcept { return Device(kCurrentGpu); }
  static constexpr Device cuda(int index) { return CudaDevice(index); }

  constexpr DeviceType type() const noexcept {
    return is_cpu() ? DeviceType::CPU : DeviceType::CUDA;
  }
  constexpr bool is_cpu() const noexcept { return code_ == kCpu; }
  constexpr bool is_cuda() const noexcept { return code_ != kCpu; }
  constexpr std::optional<int> index() const noexcept {
    return code_ < 0 ? std::nullopt : std::optional<int>(code_);
  }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  static constexpr int kCpu = -2;
  static constexpr int kCurrentGpu = -1;

  constexpr explicit Device(int code) noexcept : code_(static_cast<std::int16_t>(code)) {}

  std::int16_t code_;  // one of the above, or an index: a single member is passed in one piece
};

PLAIT_API std::string to_string(DeviceType type);
PLAIT_API std::string to_string(Device device);
PLAIT_API std::ostream& operator<<(std::ostream& out, DeviceType type);
PLAIT_API std::ostream& operator<<(std::ostream& out, Device device);
/// Like every `parse_*` function, it ignores letter case, outer spaces and a `torch.` prefix, and
/// throws `ParseError`.
PLAIT_API Device parse_device(std::string_view text);

}  // namespace plait

template <>
struct std::hash<plait::Device> {
  std::size_t operator()(plait::Device device) const noexcept {
    return device.is_cpu() ? 0 : static_cast<std::size_t>(device.index().value_or(-1) + 2);
  }
};

template <>
struct std::hash<plait::CudaDevice> : std::hash<plait::Device> {};
