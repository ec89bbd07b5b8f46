#include "core/src/io/input_file.h"

#include <fcntl.h>
#include <plait/factories.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "core/src/tensor/tensor_access.h"

namespace plait::detail {
namespace {

// Some systems refuse a single read of 2 GiB.
constexpr std::int64_t kMaxRead = 1 << 30;

/// The deleter of a mapping, by which the views of one are known.
struct Unmap {
  std::byte* start;
  std::int64_t size;

  void operator()(const std::byte* /*data*/) const {
    munmap(start, static_cast<std::size_t>(size));
  }
};

std::int64_t modified_nanoseconds(const struct stat& status) {
  const auto seconds = static_cast<std::uint64_t>(status.st_mtim.tv_sec);
  return static_cast<std::int64_t>(seconds * 1'000'000'000 + status.st_mtim.tv_nsec);
}

}  // namespace

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  if (path_.native().find('\0') != std::string::npos) {
    refuse(ErrorCode::InvalidArgument, "has a NUL character in its name");
  }
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  descriptor_ = Descriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat status = {};
  if (!descriptor_.is_open() || fstat(descriptor_.get(), &status) != 0) {
    const int error = errno;
    std::error_code no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path_, no_link);
    if (error == ENOENT && !no_link) {
      refuse(ErrorCode::Io, "is a link to ", quote_path(target),
             ", which is missing; if it was copied out of a cache, copy it again with cp -L");
    }
    refuse(ErrorCode::Io, "cannot be opened: ", system_message(error));
  }
  if (S_ISDIR(status.st_mode)) {
    refuse(ErrorCode::Io,
           "is a folder; name the .safetensors, .index.json, .gguf or .npy file in it");
  }
  if (!S_ISREG(status.st_mode)) {
    refuse(ErrorCode::Io, "is a pipe or a device; save the data to a file first");
  }
  size_ = status.st_size;
  modified_ = modified_nanoseconds(status);
}

void InputFile::check_reaches(std::uint64_t size) const {
  if (size <= static_cast<std::uint64_t>(size_)) return;
  refuse(ErrorCode::Parse, "is truncated: it has ", size_, " bytes and needs ", size,
         "; download or copy it again");
}

void InputFile::check_unchanged() const {
  struct stat status = {};
  if (fstat(descriptor_.get(), &status) != 0) {
    refuse(ErrorCode::Io, "cannot be read: ", system_message(errno));
  }
  if (status.st_size == size_ && modified_nanoseconds(status) == modified_) return;
  refuse(ErrorCode::Io, status.st_size < size_ ? "shrank" : "changed",
         " while it was being read; try again when nothing else is writing to it");
}

void InputFile::read(std::int64_t offset, void* out, std::int64_t count) const {
  std::int64_t done = 0;
  while (done < count) {
    const auto wanted = static_cast<std::size_t>(std::min(count - done, kMaxRead));
    const ssize_t got =
        pread(descriptor_.get(), static_cast<char*>(out) + done, wanted, offset + done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) refuse(ErrorCode::Io, "cannot be read: ", system_message(errno));
    done += std::max<ssize_t>(got, 0);
  }
  check_unchanged();
  if (done < count) refuse(ErrorCode::Io, "ends before its stated size of ", size_, " bytes");
}

std::string InputFile::text(std::int64_t offset, std::int64_t count) const {
  count = std::max<std::int64_t>(std::min(count, size_ - offset), 0);
  std::string bytes(static_cast<std::size_t>(count), '\0');
  read(offset, bytes.data(), count);
  return bytes;
}

const InputFile::Mapping& InputFile::mapping() const {
  const Mapping* existing = mapping_;
  if (existing != nullptr) return *existing;
  const auto size = static_cast<std::size_t>(size_);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_.get(), 0);
  if (start == MAP_FAILED) {
    refuse(errno == ENOMEM ? ErrorCode::OutOfMemory : ErrorCode::Io,
           "cannot be mapped: ", system_message(errno), "; read() needs no mapping");
  }
  Mapping mapped(static_cast<const std::byte*>(start),
                 Unmap{static_cast<std::byte*>(start), size_});
  auto made = std::make_unique<const Mapping>(std::move(mapped));
  return mapping_.compare_exchange_strong(existing, made.get()) ? *made.release() : *existing;
}

Tensor InputFile::tensor(std::int64_t offset, const TensorSpec& spec) const {
  const auto nbytes = static_cast<std::int64_t>(spec.nbytes());
  if (nbytes == 0 || offset % element_alignment(spec.dtype) != 0) {
    const Tensor copy = empty(spec.sizes, {.dtype = spec.dtype});
    read(offset, copy.mutable_data_ptr(), nbytes);
    return copy.as_read_only();
  }
  check_unchanged();
  const Mapping& mapped = mapping();
  return plait::from_blob(mapped.get() + offset, spec.sizes,
                          {.dtype = spec.dtype, .owner = mapped});
}

void release_file_pages(const Tensor& tensor) {
  const Storage& storage = TensorAccess::storage(tensor);
  const Unmap* const file = std::get_deleter<Unmap>(storage.owner);
  if (file == nullptr) return;
  // Reading a page maps its neighbours too, up to a huge page of them.
  constexpr std::int64_t kNear = 2 << 20;
  const std::int64_t at = storage.data - file->start;
  const std::int64_t first = std::max<std::int64_t>(at / kNear - 1, 0) * kNear;
  const std::int64_t last = std::min(at + storage.nbytes + kNear, file->size);
  madvise(file->start + first, static_cast<std::size_t>(last - first), MADV_DONTNEED);
}

void* check_part(const TensorSpec& whole, std::int64_t first, const Tensor& part) {
  TensorAccess::check_writable("read", part);
  if (part.scalar_type() != whole.dtype || !part.is_cpu() || !part.is_contiguous()) {
    fail(ErrorCode::InvalidArgument, "read", "cannot read part of ", whole, " into ", part, " on ",
         part.device(), " with strides ", part.strides(), "; pass a contiguous ", whole.dtype,
         " tensor on the CPU");
  }
  if (first < 0 || first > whole.numel() - part.numel()) {
    fail(ErrorCode::OutOfRange, "read", whole, " does not have ", part.numel(),
         " elements from element ", first, " on");
  }
  return part.mutable_data_ptr();
}

}  // namespace plait::detail
