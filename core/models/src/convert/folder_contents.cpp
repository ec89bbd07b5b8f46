#include "convert/folder_contents.h"

#include <plait/io/file_format.h>
#include <plait/io/safetensors.h>

#include <algorithm>
#include <set>

#include "convert/arguments.h"
#include "model_file.h"
#include "settings.h"

namespace plait::models {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOtherCopies[] = {"pytorch_model*",
                                        "tf_model*",
                                        "flax_model*",
                                        "rust_model*",
                                        "model.*.safetensors",
                                        "model.safetensors.*",
                                        "model.*-of-*.safetensors",
                                        "consolidated*",
                                        "*.onnx*",
                                        "*.gguf",
                                        "*.tflite",
                                        "*.mlmodel",
                                        "*.mlpackage",
                                        "onnx",
                                        "openvino*",
                                        "coreml",
                                        "original",
                                        "optimizer.pt"};
// Deeper than this, a link leads back to a folder above it.
constexpr std::ptrdiff_t kMaxDepth = 16;

class Walk {
 public:
  Walk(const fs::path& root, const fs::path& skipped, FolderContents& contents)
      : root_(root), skipped_(skipped), contents_(contents) {}

  void visit(const fs::path& folder, bool is_within_model) {
    const fs::path whole = root_ / folder;
    if (std::ranges::distance(folder) > kMaxDepth) {
      fail(ErrorCode::Unsupported, kConvert, quote(whole.string()), " lies over ", kMaxDepth,
           " folders deep; remove the link that leads there");
    }
    contents_.folders.push_back(folder);
    const bool is_part = io::find_weights(whole).has_value();
    if (is_part) contents_.parts.push_back(folder);
    for (const fs::path& name : weight_files(whole)) weights_.insert(folder / name);
    for (const fs::path& name : names_in(whole)) {
      if (is_part && weights_.contains(folder / name)) continue;
      if ((is_part || folder.empty()) && is_other_copy(name)) {
        contents_.left_out.push_back(folder / name);
      } else {
        sort(folder / name, is_within_model || is_part);
      }
    }
  }

 private:
  void sort(const fs::path& path, bool is_within_model) {
    const fs::path whole = root_ / path;
    std::error_code error;
    const fs::file_status status = fs::status(whole, error);
    if (error) reading(kConvert, whole, [&] { read_file(whole); });  // which says what is wrong
    if (fs::is_regular_file(status)) {
      if (!weights_.contains(path) || !is_within_model) contents_.files.push_back(path);
      return;
    }
    const std::string name = path.filename();
    if (fs::equivalent(whole, skipped_, error) || name.ends_with(kUnfinished)) return;
    if (!fs::is_directory(status) || name.starts_with('.') ||
        (is_within_model && io::find_weights(whole) && has_model_config(whole))) {
      contents_.left_out.push_back(path);
    } else {
      visit(path, is_within_model);
    }
  }

  const fs::path& root_;
  const fs::path& skipped_;
  FolderContents& contents_;
  std::set<fs::path> weights_;
};

}  // namespace

FolderContents::FolderContents(const fs::path& folder, const fs::path& skipped) {
  Walk(folder, skipped, *this).visit({}, false);
}

std::vector<fs::path> names_in(const fs::path& folder) {
  std::vector<fs::path> names;
  for (const fs::path& entry : fs::directory_iterator(folder)) names.push_back(entry.filename());
  std::ranges::sort(names);
  return names;
}

std::vector<fs::path> weight_files(const fs::path& folder) {
  constexpr const char* kIndex = "model.safetensors.index.json";
  std::set<fs::path> shards;
  for (const fs::path& name : names_in(folder)) {
    if (matches("model-[0-9]*-of-[0-9]*.safetensors", name)) shards.insert(name);
  }
  try {
    if (const auto index = io::SafetensorsFile(folder / kIndex).index()) {
      for (const auto& shard : index->shards) shards.insert(shard.path.lexically_normal());
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then the shards' names are all there is
  }
  std::vector<fs::path> names;
  for (const char* name : {"model.safetensors", kIndex}) {
    if (is_present(folder / name)) names.emplace_back(name);
  }
  names.insert(names.end(), shards.begin(), shards.end());
  return names;
}

bool is_other_copy(const fs::path& name) {
  return std::ranges::any_of(kOtherCopies,
                             [&](const char* pattern) { return matches(pattern, name); });
}

bool has_model_config(const fs::path& folder) {
  return Settings::if_present(kConvert, folder / "config.json").has("model_type");
}

}  // namespace plait::models
