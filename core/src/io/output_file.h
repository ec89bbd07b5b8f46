#pragma once

#include <plait/tensor.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "core/src/io/posix_file.h"

namespace plait::detail {

/// The bytes of a file that one tensor fills, from the front.
struct Extent {
  std::int64_t next;
  std::int64_t end;
};

/// Removes the file of that name, unless it has been cleared.
struct TemporaryName {
  TemporaryName() = default;
  TemporaryName(TemporaryName&& other) noexcept : path(std::exchange(other.path, {})) {}
  ~TemporaryName();

  std::filesystem::path path;
};

/// A file of known size that is written beside `path`, and replaces it on `commit`.
class OutputFile {
 public:
  /// The file starts with `header`, and `data_bytes` more follow.
  OutputFile(std::filesystem::path path, std::string_view header, std::int64_t data_bytes);

  /// Writes the elements of `part` in row-major order at `extent.next`, and moves that on. Throws
  /// if they are not of `whole`'s dtype or do not fit; `what` names the tensor for that message.
  void append(Extent& extent, const TensorSpec& whole, std::string_view what, const Tensor& part,
              const Context& context);

  const std::filesystem::path& absolute_path() const { return absolute_; }
  /// The file that `commit` replaces or creates: absolute, with links followed.
  const std::filesystem::path& target() const { return target_; }

  // For the rest, every byte must have been written.

  /// Does the part of `commit` that needs room on the disk, and changes nothing at `path`.
  void prepare();
  /// After `prepare`: `path` with a suffix, as a hard link. Empty if the file system allows none.
  TemporaryName second_name();
  void commit();

 private:
  [[noreturn]] void fail_with(int error) const;
  void create();
  void reserve();
  template <class Create>
  void take_temporary_name(const Create& create);
  std::string descriptor_path() const;
  void write(std::int64_t offset, const void* data, std::int64_t count, const Context& context);
  void write_elements(std::int64_t offset, const Tensor& part, const Context& context);
  void count_written(std::int64_t count);

  std::filesystem::path path_;      // as the caller gave it
  std::filesystem::path absolute_;  // the same, whatever the working folder becomes
  std::filesystem::path target_;
  TemporaryName temporary_;  // empty while the file has no name
  Descriptor descriptor_;
  std::int64_t size_ = 0;
  std::int64_t written_ = 0;
};

/// Throws unless `extent` has been filled.
void check_complete(const Extent& extent, const TensorSpec& whole, std::string_view what);

}  // namespace plait::detail
