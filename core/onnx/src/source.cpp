#include "source.h"

#include <plait/ops.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "refusal.h"

namespace plait::onnx {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kUInt4 = 21;
constexpr std::int64_t kInt4 = 22;

Tensor copy_of(Bytes bytes, const TensorSpec& spec) {
  const Tensor copy = empty(spec.sizes, {.dtype = spec.dtype});
  if (!bytes.empty()) std::memcpy(copy.mutable_data_ptr(), bytes.data(), bytes.size());
  return copy.as_read_only();
}

/// The first of each two is in the low bits.
Tensor widened(const Tensor& bytes, const TensorSpec& spec) {
  const Tensor high = stack({bitwise_left_shift(bytes, 4), bytes}, 1).reinterpret(spec.dtype);
  return bitwise_right_shift(high, 4).view(-1).narrow(0, 0, spec.numel()).view(spec.sizes);
}

std::int64_t parse_count(const TensorProto& tensor, std::string_view text) {
  std::int64_t count = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 0) {
    damaged("the external data of ", quote(tensor.name), " has ", quote(text), " for a number");
  }
  return count;
}

bool is_within(const fs::path& folder, const fs::path& path) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

Source::Source(const fs::path& path) : path_(path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored))
    throw_cause(ErrorCode::Io, "is a folder; name the .onnx file in it");
  file_.emplace(path);
  if (file_->size() > INT32_MAX) {
    throw_cause(ErrorCode::Unsupported,
                "has 2 GiB or more, which no ONNX file can; save its weights as external data");
  }
  mapping_ = file_->tensor(0, {kUInt8, file_->size()});
  bytes_ = {static_cast<const char*>(mapping_.data_ptr()), mapping_.nbytes()};
}

ModelProto Source::model() const {
  // Every writer starts with the first field, the format's version.
  if (!bytes_.starts_with('\x08')) {
    if (file_) file_->refuse_format("an ONNX file");
    throw_cause(ErrorCode::Parse,
                join_text("is not ONNX: it starts with ", quote(bytes_.substr(0, 32))));
  }
  ModelProto model = read_model(bytes_);
  if (!model.graph || model.opsets.empty()) damaged("it has no graph or no opset, as if cut short");
  return model;
}

bool Source::can_store(std::int64_t type) {
  return dtype_of(type) || type == kUInt4 || type == kInt4;
}

Stored Source::store(const TensorProto& tensor) {
  const std::optional<ScalarType> dtype = dtype_of(tensor.type);
  const TensorSpec spec = {dtype.value_or(tensor.type == kInt4 ? kInt8 : kUInt8), tensor.dims};
  try {
    spec.nbytes();
  } catch (const Error& error) {
    damaged("the tensor ", quote(tensor.name), " has impossible sizes: ", error.what());
  }
  if (dtype == kBool) {
    return {spec, [read = locate(tensor, {kUInt8, spec.sizes})] { return read().to(kBool); }};
  }
  if (dtype) return {spec, locate(tensor, spec)};
  const auto read = locate(tensor, {kUInt8, spec.numel() / 2 + spec.numel() % 2});
  return {spec, [read, spec] { return widened(read(), spec); }, true};
}

std::function<Tensor()> Source::locate(const TensorProto& tensor, const TensorSpec& spec) {
  const auto expect = [&](std::size_t count) {
    if (count == spec.nbytes()) return;
    damaged("the tensor ", quote(tensor.name), " is ", spec, " but has ", count, " bytes");
  };
  if (tensor.is_external) {
    std::string_view location;
    std::int64_t offset = 0;
    for (const auto& [key, value] : tensor.external) {
      if (key == "location") location = value;
      if (key == "offset") offset = parse_count(tensor, value);
      if (key == "length") expect(parse_count(tensor, value));
    }
    if (!file_) refuse("has external data in ", quote(location), "; load it from its path");
    return [this, location, offset, spec] { return external_file(location).tensor(offset, spec); };
  }
  if (!tensor.raw) {
    const Tensor copy = [&] {
      const std::string elements = listed_elements(tensor, element_size(to_real_type(spec.dtype)));
      expect(elements.size());
      return copy_of(elements, spec);
    }();
    return [copy] { return Tensor(copy); };
  }
  expect(tensor.raw->size());
  // A graph has thousands of small constants, and reading from a file costs calls to the system.
  constexpr std::size_t kSmall = 4096;
  return [this, raw = *tensor.raw, spec] {
    return file_ && raw.size() > kSmall ? file_->tensor(raw.data() - bytes_.data(), spec)
                                        : copy_of(raw, spec);
  };
}

const io::MappedFile& Source::external_file(std::string_view location) {
  if (const auto found = external_.find(location); found != external_.end()) return found->second;
  const fs::path relative = fs::path(location).lexically_normal();
  const fs::path folder = fs::absolute(path_).parent_path();
  std::error_code missing;  // which opening reports
  const fs::path real = fs::canonical(folder / relative, missing);
  // In a hub's cache the model is a link too, to the folder where its data really lies.
  const bool is_inside = missing || is_within(fs::canonical(folder, missing), real) ||
                         fs::canonical(path_, missing).parent_path() == real.parent_path();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." || !is_inside) {
    refuse("has external data in ", quote(location), ", which lies outside its folder");
  }
  return external_.try_emplace(location, folder / relative).first->second;
}

std::vector<std::string> Source::external_files() const {
  std::vector<std::string> names;
  for (const auto& entry : external_) names.emplace_back(entry.first);
  return names;
}

void Source::release_pages() const {
  if (file_) file_->release_pages();
  for (const auto& entry : external_) entry.second.release_pages();
}

}  // namespace plait::onnx
