#include <plait/io/mapped_file.h>

#include "core/src/io/input_file.h"

namespace plait::io {

struct MappedFile::State : detail::InputFile {
  using InputFile::InputFile;
};

MappedFile::MappedFile(const std::filesystem::path& path)
    : state_(std::make_shared<const State>(path)) {}

std::int64_t MappedFile::size() const { return state_->size(); }

Tensor MappedFile::tensor(std::int64_t offset, const TensorSpec& spec) const {
  if (offset < 0) state_->refuse(ErrorCode::OutOfRange, "has no offset ", offset);
  state_->check_reaches(static_cast<std::uint64_t>(offset) + spec.nbytes());
  return state_->tensor(offset, spec);
}

void MappedFile::release_pages() const { detail::release_file_pages(tensor(0, {kUInt8, size()})); }

void MappedFile::refuse_format(std::string_view expected) const {
  detail::refuse_format(*state_, expected);
}

}  // namespace plait::io
