#pragma once

#include <plait/allocator.h>
#include <plait/io/file_format.h>
#include <plait/tensor.h>

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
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
  ~InputFile() { delete mapping_.load(); }

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const { return size_; }
  /// Whether `path` has since come to name another file, or none.
  bool was_replaced() const { return !descriptor_.is_at(path_); }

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
  using Mapping = std::shared_ptr<const std::byte>;

  void check_unchanged() const;
  const Mapping& mapping() const;

  std::filesystem::path path_;
  Descriptor descriptor_;
  std::int64_t size_ = 0;
  std::int64_t modified_ = 0;
  // Made on first use, with no lock: a forked child would inherit one that nobody will release.
  mutable std::atomic<const Mapping*> mapping_ = nullptr;
};

/// If `tensor` is a view of a mapped file, the pages of what it views stop being resident until
/// they are read again.
void release_file_pages(const Tensor& tensor);

/// Throws unless `part` can receive elements of `whole` from `first` on; returns its memory.
void* check_part(const TensorSpec& whole, std::int64_t first, const Tensor& part);

/// A tensor that a header lists, and where its data lies.
template <class Entry>
struct Place {
  Tensor bytes() const { return file.tensor(offset, {kUInt8, {entry.nbytes}}); }
  void read(std::int64_t first, const Tensor& part) const {
    void* out = check_part(entry.storage_spec(), first, part);
    file.read(offset + first * part.element_size(), out, static_cast<std::int64_t>(part.nbytes()));
  }

  const Entry& entry;
  const InputFile& file;
  std::int64_t offset;
};

/// Calls `load`; if that runs out of memory, once more after the allocator has released its cache.
template <class Load>
auto load_with_retry(const Load& load) {
  for (bool is_last = false;; is_last = true) {
    try {
      return load();
    } catch (const std::bad_alloc&) {
      if (is_last) throw_heap_exhausted("load");
    } catch (const Error& error) {
      if (is_last || error.code() != ErrorCode::OutOfMemory) throw;
    }
    cpu_allocator()->trim();
  }
}

/// The format that the file starts as.
io::FileFormat sniff_format(const InputFile& file);

/// Throws, saying what the file is instead and what to do about it.
[[noreturn]] void refuse_format(const InputFile& file, std::string_view expected);

}  // namespace plait::detail
