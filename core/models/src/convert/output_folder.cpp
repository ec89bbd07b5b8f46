#include "convert/output_folder.h"

#include <fcntl.h>
#include <plait/io/file_format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>
#include <set>

#include "convert/arguments.h"
#include "model_file.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;

// The hidden folder's name says how far the work has come: after `kUnfinished`, it is whole, and
// then the old weights are gone.
constexpr const char* kWhole = ".plait-whole";
constexpr const char* kMoving = ".plait-moving";
constexpr std::size_t kChunkBytes = 1 << 20;

fs::path resolved(const fs::path& path) {
  const fs::path whole = fs::weakly_canonical(fs::absolute(path));
  return whole.has_filename() ? whole : whole.parent_path();
}

/// Relative, and those last without which nothing loads: indexes, and then the configs.
std::vector<fs::path> files_below(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_directory()) files.push_back(entry.path().lexically_relative(folder));
  }
  std::ranges::sort(files, {}, [](const fs::path& file) {
    return std::tuple(file == "config.json", file.filename() == "config.json",
                      file.extension() == ".json");
  });
  return files;
}

/// Whether a loader may read it, and so take it for a part of the model beside it.
bool is_setting(const fs::path& name) {
  return !is_other_copy(name) && (name.extension() == ".json" || name.extension() == ".jinja" ||
                                  name.extension() == ".model" || name == "vocab.txt" ||
                                  name == "additional_chat_templates");
}

}  // namespace

class OutputFolder::Descriptor {
 public:
  Descriptor(const fs::path& path, int flags)
      : number(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  const int number;
};

template <class... Parts>
void OutputFolder::refuse(const Parts&... why) const {
  fail(ErrorCode::Io, kConvert, quote(given_.string()), " ", why...);
}

OutputFolder::OutputFolder(const fs::path& path)
    : given_(path),
      path_(resolved(path)),
      is_new_(!is_present(path_)),
      staging_(is_new_
                   ? path_.parent_path() / join_text(".", path_.filename().native(), kUnfinished)
                   : path_ / kUnfinished) {
  if (!is_new_ && !fs::is_directory(path_)) refuse("is there already, and is not a folder");
  check_is_outside_caches();
  if (std::error_code error; !fs::create_directory(staging_, error) && error) {
    refuse("cannot be written: ", error.message(),
           error.value() == ENOENT ? "; create the folder above it first" : "");
  }
  lock(is_new_ ? staging_ : path_);
  for (const fs::path& name : names_in(staging_)) fs::remove_all(staging_ / name);
  if (!is_new_) move_in();
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!staging_.empty()) fs::remove_all(staging_, ignored);
}

void OutputFolder::check_is_outside_caches() const {
  for (fs::path above = path_; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() == "snapshots" && is_present(above.parent_path() / "blobs")) {
      refuse("belongs to a Hugging Face cache, which takes it for the original; write elsewhere");
    }
  }
}

void OutputFolder::lock(const fs::path& folder) {
  lock_ = std::make_unique<Descriptor>(folder, O_RDONLY);
  if (flock(lock_->number, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    refuse("is being written by another conversion; wait for that one");
  }
}

void OutputFolder::check_settled(const fs::path& folder) {
  if (!is_present(folder / kWhole) && !is_present(folder / kMoving)) return;
  fail(ErrorCode::Io, kConvert, quote(folder.string()),
       " was left by a conversion that did not end; converting it to itself finishes that");
}

void OutputFolder::check_takes(const FolderContents& contents) const {
  if (is_new_) return;
  const std::set<fs::path> files(contents.files.begin(), contents.files.end());
  const bool is_model = std::ranges::any_of(contents.parts, [&](const fs::path& part) {
    return io::find_weights(path_ / part).has_value();
  });
  for (const fs::path& folder : contents.folders) {
    if (!fs::is_directory(path_ / folder)) continue;
    for (const fs::path& name : names_in(path_ / folder)) {
      const fs::path file = folder / name;
      if (files.contains(file) && !is_model) {
        refuse("holds no model, and its ", quote(file.string()),
               " would be lost; remove that, or name another folder");
      }
      if (!files.contains(file) && is_setting(name) &&
          std::ranges::count(contents.folders, file) == 0) {
        refuse("holds ", quote(file.string()),
               ", which would be taken for the new model's; remove that, or name another folder");
      }
    }
  }
}

void OutputFolder::write(const fs::path& name, std::istream& bytes,
                         const std::function<void(std::int64_t)>& advance) const {
  const auto check = [&](bool is_done) {
    if (is_done) return;
    const std::string why = std::generic_category().message(errno);
    refuse("cannot be given its ", quote(name.string()), ": ", why);
  };
  const Descriptor file(staging_ / name, O_WRONLY | O_CREAT | O_TRUNC);
  check(file.number >= 0);
  std::vector<char> chunk(kChunkBytes);
  while (bytes.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
    for (std::streamsize done = 0; done < bytes.gcount();) {
      const ssize_t put = ::write(file.number, &chunk[done], bytes.gcount() - done);
      check(put > 0);
      done += put;
    }
    advance(bytes.gcount());
  }
  check(bytes.eof() && fsync(file.number) == 0);
}

/// A move that failed would leave the folder between its two states.
void OutputFolder::check_replaceable(const fs::path& name) const {
  const fs::path old = path_ / name;
  const fs::path folder = old.parent_path();
  const bool has_place = !is_present(folder) || (fs::is_directory(fs::symlink_status(folder)) &&
                                                 access(folder.c_str(), W_OK) == 0);
  const fs::file_status status = fs::symlink_status(old);
  if (!has_place || fs::is_directory(status) ||
      (fs::is_regular_file(status) && access(old.c_str(), W_OK) != 0)) {
    refuse("cannot be given its ", quote(name.string()),
           ": a folder, a link to one or a write-protected file is in the way");
  }
  if (fs::is_regular_file(status)) fs::permissions(staging_ / name, status.permissions());
}

void OutputFolder::move_in() const {
  // While an old file is open, removing it need not free its blocks, and so takes no time.
  std::list<Descriptor> old_files;
  const fs::path whole = path_ / kWhole;
  const fs::path moving = path_ / kMoving;
  if (is_present(whole)) {
    const std::vector<fs::path> files = files_below(whole);
    std::vector<fs::path> stale;
    for (auto file = files.rbegin(); file != files.rend(); ++file) {
      if (file->filename() == "config.json") stale.push_back(path_ / *file);
      const fs::path folder = path_ / file->parent_path();
      if (io::find_weights((whole / *file).parent_path()) != whole / *file) continue;
      if (!is_present(folder)) continue;
      for (const fs::path& name : weight_files(folder)) stale.push_back(folder / name);
    }
    for (const fs::path& file : stale) {
      old_files.emplace_back(file, O_RDONLY);
      fs::remove(file);
    }
    fs::rename(whole, moving);
  }
  if (!is_present(moving)) return;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(moving)) {
    const fs::path place = path_ / entry.path().lexically_relative(moving);
    if (entry.is_directory() && !is_present(place)) fs::create_directory(place);
  }
  for (const fs::path& file : files_below(moving)) fs::rename(moving / file, path_ / file);
  fs::remove_all(moving);
}

void OutputFolder::commit() {
  if (!is_new_) {
    for (const fs::path& name : files_below(staging_)) check_replaceable(name);
  }
  fs::rename(staging_, is_new_ ? path_ : path_ / kWhole);
  staging_.clear();
  if (!is_new_) move_in();
}

}  // namespace plait::models
