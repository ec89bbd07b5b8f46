#pragma once

#include <plait/tensor.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "core/src/base/message.h"
#include "core/src/io/posix_file.h"

namespace plait::detail {

static_assert(std::endian::native == std::endian::little, "files are mapped as they lie");

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// A regular file, open for reading. Every access checks that it is still as it was opened.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const { return size_; }

  void read(std::int64_t offset, void* out, std::int64_t count) const;
  /// Shorter than `count` where the file ends.
  std::string text(std::int64_t offset, std::int64_t count) const;
  /// The row-major tensor that starts at `offset`, read-only: mapped if it is aligned.
  Tensor tensor(std::int64_t offset, const TensorSpec& spec) const;

  /// Throws `load: "path" parts..`.
  template <class... Parts>
  [[noreturn]] void refuse(ErrorCode code, const Parts&... parts) const {
    fail(code, "load", quote_path(path_), " ", parts...);
  }
  template <class... Parts>
  [[noreturn]] void damaged(const Parts&... parts) const {
    refuse(ErrorCode::Parse, "is damaged: ", parts..., "; download or save it again");
  }
  /// Throws unless the file has `size` bytes or more.
  void check_reaches(std::uint64_t size) const;

 private:
  void check_unchanged() const;
  std::shared_ptr<const std::byte> mapping() const;

  std::filesystem::path path_;
  Descriptor descriptor_;
  std::int64_t size_ = 0;
  std::int64_t modified_ = 0;
  mutable std::mutex mapping_mutex_;
  mutable std::shared_ptr<const std::byte> mapping_;  // made on first use
};

/// Throws unless `part` can receive elements of `whole` from `first` on; returns its memory.
void* check_part(const TensorSpec& whole, std::int64_t first, const Tensor& part);

/// Throws, saying what the file is instead and what to do about it.
[[noreturn]] void refuse_format(const InputFile& file, std::string_view expected);

}  // namespace plait::detail
