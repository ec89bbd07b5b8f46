#pragma once

// For readers of formats that plait does not know. Errors are as in <plait/io/safetensors.h>.

#include <plait/attributes.h>
#include <plait/tensor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace plait::io {

/// A regular file, open for reading. Copies are cheap, and threads may share one.
class PLAIT_API MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);

  std::int64_t size() const;

  /// The row-major tensor at `offset`, read-only: a view of the mapped file, which it keeps alive,
  /// or a copy if it is misaligned. Throws if the file ends sooner.
  Tensor tensor(std::int64_t offset, const TensorSpec& spec) const;

  /// Gives back the mapped pages, which are read again if they are needed.
  void release_pages() const;

  /// Throws that it is not `expected`, and what it is instead: a web page, a Git LFS pointer, ..
  [[noreturn]] void refuse_format(std::string_view expected) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace plait::io
