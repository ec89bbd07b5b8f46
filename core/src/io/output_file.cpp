#include "core/src/io/output_file.h"

#include <fcntl.h>
#include <plait/factories.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>

#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/tensor_access.h"

namespace plait::detail {
namespace {

namespace fs = std::filesystem;

// A strided or GPU tensor goes out in pieces of this size: enough rows for a transpose to fill
// whole cache lines, and enough bytes to hide the cost of a transfer.
constexpr std::int64_t kPieceBytes = 16 << 20;
// Writes from this size on are sent to the disk at once, so that the final fsync has little left.
constexpr std::int64_t kEagerBytes = 1 << 20;
// Waiting for the disk as the work goes on, and not in the final fsync, lets it be cancelled.
constexpr std::int64_t kMostPendingBytes = 8 * kPieceBytes;
constexpr int kMaxLinks = 40;  // as in Linux

/// A snapshot in a Hugging Face cache is a folder of links into `models--*/blobs/`.
bool is_cache_blob(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::canonical(path.parent_path(), error);
  return folder.filename() == "blobs" &&
         folder.parent_path().filename().native().find("--") != std::string::npos;
}

/// The file that writing to `path` replaces or creates.
fs::path find_target(const fs::path& path) {
  const auto refuse = [&](const std::string& why) {
    fail(ErrorCode::Io, "save", quote_path(path), " ", why);
  };
  if (path.empty() || path.native().find('\0') != std::string::npos) refuse("is not a file name");
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error && status.type() != fs::file_type::not_found) {
    refuse("cannot be written: " + error.message());
  }
  if (fs::is_directory(status) || !path.has_filename()) refuse("is a folder; name a file in it");
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    refuse("is a pipe or a device; name a regular file");
  }
  // A rename would succeed, and so ignore the file's protection.
  if (fs::exists(status) && access(path.c_str(), W_OK) != 0) {
    refuse("cannot be written: " + system_message(errno));
  }
  fs::path target = fs::absolute(path, error);
  if (error) refuse("cannot be written: " + error.message());
  for (int links = 0; links < kMaxLinks; ++links) {
    const fs::path next = fs::read_symlink(target, error);
    if (error) break;
    target = target.parent_path() / next;
  }
  if (is_cache_blob(target)) {
    refuse("belongs to a Hugging Face cache, which takes it for the original; write elsewhere");
  }
  return target;
}

/// Tries names that start with `stem` until `create` finds one free. Empty if it fails for another
/// reason, which errno then holds.
template <class Create>
TemporaryName take_name(const fs::path& stem, std::string_view ending, const Create& create) {
  static std::atomic<unsigned> counter;
  TemporaryName taken;
  int error = EEXIST;
  while (error == EEXIST) {
    fs::path name = join_text(stem.native(), ".plait-", getpid(), "-", counter++, ending);
    error = create(name.c_str()) ? 0 : errno;
    if (error == 0) taken.path.swap(name);
  }
  errno = error;
  return taken;
}

bool means_no_room(int error) { return error == ENOSPC || error == EDQUOT || error == EFBIG; }

}  // namespace

TemporaryName::~TemporaryName() {
  if (!path.empty()) unlink(path.c_str());
}

OutputFile::OutputFile(fs::path path, std::string_view header, std::int64_t data_bytes)
    : path_(std::move(path)), target_(find_target(path_)) {
  std::error_code checked_already;
  absolute_ = fs::absolute(path_, checked_already);
  const auto header_bytes = static_cast<std::int64_t>(header.size());
  if (__builtin_add_overflow(header_bytes, data_bytes, &size_)) fail_with(EFBIG);
  create();
  reserve();
  write(0, header.data(), header_bytes, {});
  count_written(header_bytes);
}

void OutputFile::fail_with(int error) const {
  std::string remedy;
  if (means_no_room(error)) {
    remedy = join_text("; it needs ", size_, " bytes, so make room or write elsewhere");
  } else if (error == ENOENT) {
    remedy = "; create its folder first";
  } else if (error == EACCES) {
    remedy = "; a new file is made in its folder, so that must be writable";
  }
  fail(ErrorCode::Io, "save", quote_path(path_), " cannot be written: ", system_message(error),
       remedy);
}

std::string OutputFile::descriptor_path() const {
  return join_text("/proc/self/fd/", descriptor_.get());
}

template <class Create>
void OutputFile::take_temporary_name(const Create& create) {
  take_name(target_.parent_path() / "", ".tmp", create).path.swap(temporary_.path);
  if (temporary_.path.empty()) fail_with(errno);
}

void OutputFile::create() {
  struct stat old = {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  const mode_t mode = replaces ? old.st_mode & 0777 : 0666;
#ifdef O_TMPFILE
  // A file with no name vanishes even if the process is killed. Naming it later takes /proc, and
  // NFS has no such files.
  descriptor_ =
      Descriptor(open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (access(descriptor_path().c_str(), F_OK) != 0) descriptor_ = Descriptor();
#endif
  if (!descriptor_.is_open()) {
    take_temporary_name([&](const char* name) {
      descriptor_ = Descriptor(open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
      return descriptor_.is_open();
    });
  }
  if (replaces) {
    // As far as this user and this file system allow, the new file belongs where the old one did.
    // One who may not give it away may still be in its group.
    for (const uid_t owner : {old.st_uid, geteuid()}) {
      if (fchown(descriptor_.get(), owner, old.st_gid) == 0) break;
    }
    fchmod(descriptor_.get(), mode);
  }
}

void OutputFile::reserve() {
#ifdef __linux__
  // Only to hear of a full disk before the work instead of after it: the writes check again.
  const bool reserved = fallocate(descriptor_.get(), 0, 0, size_) == 0;
  if (!reserved && means_no_room(errno)) fail_with(errno);
#endif
}

void OutputFile::write(std::int64_t offset, const void* data, std::int64_t count,
                       const Context& context) {
  for (std::int64_t done = 0; done < count;) {
    throw_if_cancelled(context);
    const auto wanted = static_cast<std::size_t>(std::min(count - done, kPieceBytes));
    const ssize_t put =
        pwrite(descriptor_.get(), static_cast<const char*>(data) + done, wanted, offset + done);
    if (put < 0 && errno == EINTR) continue;
    if (put <= 0) fail_with(put < 0 ? errno : ENOSPC);
#ifdef __linux__
    if (put >= kEagerBytes) {
      sync_file_range(descriptor_.get(), offset + done, put, SYNC_FILE_RANGE_WRITE);
      if (const std::int64_t behind = offset + done - kMostPendingBytes; behind > 0) {
        sync_file_range(descriptor_.get(), 0, behind, SYNC_FILE_RANGE_WAIT_BEFORE);
      }
    }
#endif
    done += put;
  }
}

void OutputFile::write_elements(std::int64_t offset, const Tensor& part, const Context& context) {
  const auto nbytes = static_cast<std::int64_t>(part.nbytes());
  if (nbytes == 0) return;
  if (part.is_cpu() && part.is_contiguous()) return write(offset, part.data_ptr(), nbytes, context);
  if (nbytes <= kPieceBytes) {
    const Tensor staged = empty(part.sizes(), {.dtype = part.scalar_type()});
    return write(offset, staged.copy_(part, context).data_ptr(), nbytes, context);
  }
  const std::int64_t rows = part.size(0);
  if (rows == 1) return write_elements(offset, part.select(0, 0), context);
  const std::int64_t row_bytes = nbytes / rows;
  const std::int64_t step = std::max<std::int64_t>(kPieceBytes / row_bytes, 1);
  for (std::int64_t row = 0; row < rows; row += step) {
    write_elements(offset + row * row_bytes, part.slice(0, row, row + step), context);
  }
}

// The slow fsync comes with the last byte and not with `commit`, so that a caller can still give up
// after it, and so that the files of a set are all on the disk before the first is put in place.
void OutputFile::count_written(std::int64_t count) {
  const bool last = count > 0 && written_ + count == size_;
  if (last && fsync(descriptor_.get()) != 0) {
    const int error = errno;
    descriptor_ = Descriptor();  // a second fsync would succeed, with the data lost
    fail_with(error);
  }
  written_ += count;
}

void OutputFile::append(Extent& extent, const TensorSpec& whole, std::string_view what,
                        const Tensor& part, const Context& context) {
  TensorAccess::check_strided("save", part);
  if (part.scalar_type() != whole.dtype) {
    fail(ErrorCode::InvalidArgument, "save", "cannot append ", part, " to ", what, ", which is ",
         whole, "; convert it with to()");
  }
  const auto nbytes = static_cast<std::int64_t>(part.nbytes());
  if (nbytes > extent.end - extent.next) {
    fail(ErrorCode::OutOfRange, "save", "cannot append ", part, " to ", what, ", which is ", whole,
         " and has room for ", (extent.end - extent.next) / part.element_size(), " more elements");
  }
  write_elements(extent.next, part, blocking(context));
  count_written(nbytes);
  extent.next += nbytes;
  throw_if_cancelled(context);
}

void OutputFile::prepare() {
  if (temporary_.path.empty()) {
    const std::string unnamed = descriptor_path();
    take_temporary_name([&](const char* name) {
      return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  // While the old file is open, a rename need not free its blocks, and so takes no time.
  descriptor_ = Descriptor();
  descriptor_ = Descriptor(open(target_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

TemporaryName OutputFile::second_name() {
  TemporaryName second = take_name(
      absolute_, "", [&](const char* name) { return link(temporary_.path.c_str(), name) == 0; });
  if (means_no_room(errno)) fail_with(errno);
  return second;
}

void OutputFile::commit() {
  if (temporary_.path.empty()) prepare();
  if (std::rename(temporary_.path.c_str(), target_.c_str()) != 0) fail_with(errno);
  temporary_.path.clear();
}

void check_complete(const Extent& extent, const TensorSpec& whole, std::string_view what) {
  if (extent.next == extent.end) return;
  fail(ErrorCode::InvalidArgument, "save", what, ", which is ", whole, ", still lacks ",
       (extent.end - extent.next) / element_size(whole.dtype),
       " elements; append them before commit()");
}

}  // namespace plait::detail
