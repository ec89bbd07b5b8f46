#include <plait/utf8.h>
#include <algorithm>
#include <cstring>

#include "core/src/base/rounding.h"
#include "core/src/io/gguf/header.h"
#include "core/src/io/gguf/tensor_types.h"
#include "core/src/io/gguf/value.h"
#include "core/src/io/safetensors/json_limits.h"
#include "core/src/io/sorting.h"

namespace plait::detail::gguf {
namespace {

using io::GgufType;
using io::GgufValue;
using Access = GgufValueAccess;

// Nothing says where a header ends, so it is read ahead by this much.
constexpr std::int64_t kWindowBytes = 64 << 10;

// The fewest bytes that each takes.
constexpr std::uint64_t kStringBytes = 8;
constexpr std::uint64_t kArrayBytes = 4 + 8;
constexpr std::uint64_t kKeyBytes = kStringBytes + 4 + 1;
constexpr std::uint64_t kTensorBytes = kStringBytes + 4 + 4 + 8;

class HeaderReader {
 public:
  explicit HeaderReader(const InputFile& file) : file_(file) {}

  Header read() {
    if (sniff_format(file_) != io::FileFormat::Gguf) refuse_format(file_, "a GGUF file");
    check_version();
    const auto tensors = number<std::uint64_t>();
    const auto keys = number<std::uint64_t>();
    check_room(tensors, kTensorBytes, "tensors");
    check_room(keys, kKeyBytes, "keys");
    if (tensors > kMaxTensors) past_limit(kMaxTensors, "tensors");
    count_values(keys);

    Header header;
    for (std::uint64_t i = 0; i < keys; ++i) read_key(header.metadata);
    const std::int64_t alignment = alignment_of(header.metadata);
    if (alignment == 0) file_.damaged(alignment_rule());
    for (std::uint64_t i = 0; i < tensors; ++i) header.tensors.push_back(read_tensor());
    place(header.tensors, alignment);
    return header;
  }

 private:
  [[noreturn]] void past_limit(std::uint64_t limit, const char* things) const {
    file_.refuse(ErrorCode::Unsupported, "is past the limit of ", limit, " ", things);
  }

  /// Comes before whatever is done or allocated for a count that the file gives.
  void check_room(std::uint64_t count, std::uint64_t each, const char* things) const {
    if (count > static_cast<std::uint64_t>(file_.size() - at_) / each) {
      file_.refuse(ErrorCode::Parse, "is truncated or damaged: it has ", file_.size(),
                   " bytes, too few for ", count, " ", things, " from byte ", at_, " on",
                   subject_.empty() ? "" : ", in or after " + quote(subject_),
                   "; download or copy it again");
    }
    if (at_ + count * each > kMaxHeaderBytes) past_limit(kMaxHeaderBytes, "bytes of header");
  }

  void count_values(std::uint64_t count) {
    values_ += count;
    if (values_ > kMaxValues) past_limit(kMaxValues, "keys and arrays within arrays");
  }

  /// Valid until the next call.
  std::string_view take(std::uint64_t count) {
    check_room(count, 1, "more bytes of header");
    const auto bytes = static_cast<std::int64_t>(count);
    if (at_ + bytes > window_start_ + std::ssize(window_)) {
      window_start_ = at_;
      window_ = file_.text(at_, std::max(bytes, kWindowBytes));
    }
    return {window_.data() + (std::exchange(at_, at_ + bytes) - window_start_), count};
  }

  template <class T>
  T number() {
    T value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view string() { return take(number<std::uint64_t>()); }

  void check_version() {
    take(kMagic.size());
    const auto version = number<std::uint32_t>();
    if (version == 2 || version == 3) return;
    if (version != 0 && version % (1 << 24) == 0) {
      file_.refuse(ErrorCode::Unsupported,
                   "is a big-endian GGUF file; get the little-endian one, or convert it with the "
                   "gguf package's gguf-convert-endian");
    }
    file_.refuse(ErrorCode::Unsupported, "is GGUF version ", version,
                 ", and plait reads versions 2 and 3; convert the model again");
  }

  void read_name() {
    const std::string_view name = string();
    if (name.size() > kMaxKeyBytes) past_limit(kMaxKeyBytes, "bytes in a name");
    subject_ = name;
    if (!is_utf8(subject_)) file_.damaged("the name ", quote(subject_), " is not UTF-8");
  }

  void read_key(io::GgufMetadata& metadata) {
    read_name();
    if (subject_.empty()) file_.damaged("the key before byte ", at_, " is empty");
    const GgufType type = read_type();
    GgufValue value = type == GgufType::Array ? read_array(1) : read_scalar(type);
    if (!metadata.emplace(subject_, std::move(value)).second) {
      file_.damaged("it has the key ", quote(subject_), " twice");
    }
  }

  GgufType read_type() {
    const auto type = number<std::uint32_t>();
    if (type > static_cast<std::uint32_t>(GgufType::Float64)) {
      file_.damaged("the key ", quote(subject_), " has the unknown type ", type);
    }
    return static_cast<GgufType>(type);
  }

  std::string read_numbers(GgufType type, std::uint64_t count) {
    std::string bytes(take(count * width_of(type)));
    if (type == GgufType::Bool && bytes.find_first_not_of("\0\1", 0, 2) != std::string::npos) {
      file_.damaged("the key ", quote(subject_), " has a bool that is neither 0 nor 1");
    }
    return bytes;
  }

  GgufValue read_scalar(GgufType type) {
    if (type == GgufType::String) return std::string(string());
    return Access::scalar(type, read_numbers(type, 1));
  }

  GgufValue read_array(int depth) {
    if (depth > kMaxNesting) past_limit(kMaxNesting, "levels of arrays");
    const GgufType type = read_type();
    const auto count = number<std::uint64_t>();
    GgufValue array = GgufValue::array(type);
    if (type == GgufType::Array) {
      check_room(count, kArrayBytes, "arrays");
      count_values(count);
      for (std::uint64_t i = 0; i < count; ++i) {
        Access::arrays(array).push_back(read_array(depth + 1));
      }
    } else if (type == GgufType::String) {
      check_room(count, kStringBytes, "strings");
      Access::ends(array).resize(count);
      for (std::size_t& end : Access::ends(array)) end = (Access::bytes(array) += string()).size();
    } else {
      check_room(count, width_of(type), "numbers");
      Access::bytes(array) = read_numbers(type, count);
    }
    return array;
  }

  PlacedEntry read_tensor() {
    read_name();
    const auto rank = number<std::uint32_t>();
    if (rank > kMaxRank) file_.damaged("tensor ", quote(subject_), " has ", rank, " axes");
    Dims sizes;
    for (std::uint32_t i = 0; i < rank; ++i) sizes.push_back(number<std::int64_t>());
    std::reverse(sizes.begin(), sizes.end());
    const auto type_number = number<std::uint32_t>();
    const TensorType* type = find_type(type_number);
    if (type == nullptr) {
      file_.refuse(ErrorCode::Unsupported, "holds ", quote(subject_), " as type ", type_number,
                   ", which is withdrawn, newer than this plait, or damaged");
    }
    const std::string fault = find_fault(*type, sizes);
    if (!fault.empty()) file_.damaged("tensor ", quote(subject_), " ", fault);
    return {make_entry(subject_, *type, sizes), number<std::int64_t>()};
  }

  /// Makes the offsets count from the start of the file. Unlike safetensors, the format allows
  /// gaps.
  void place(std::vector<PlacedEntry>& tensors, std::int64_t alignment) const {
    const std::int64_t start = round_up(at_, alignment);
    const auto order = [](const PlacedEntry& tensor) {
      return static_cast<std::uint64_t>(tensor.offset);
    };
    std::int64_t end = 0;
    for (const std::size_t position : sorted_positions(tensors, order)) {
      auto& [entry, offset, part] = tensors[position];
      const char* fault = nullptr;
      if (offset < end && entry.nbytes > 0) fault = "overlaps another";
      if (offset % alignment != 0) fault = "is not aligned";
      if (offset < 0 || offset > INT64_MAX - start - entry.nbytes) fault = "lies past any file";
      if (fault != nullptr) {
        file_.damaged("tensor ", quote(entry.name), " at offset ", order(tensors[position]), " ",
                      fault);
      }
      end = std::max(end, offset + entry.nbytes);
      offset += start;
    }
    if (!tensors.empty()) file_.check_reaches(start + end);
  }

  const InputFile& file_;
  std::int64_t at_ = 0;
  std::string window_;
  std::int64_t window_start_ = 0;
  std::string subject_;  // the last key or tensor to be named
  std::uint64_t values_ = 0;
};

}  // namespace

std::int64_t alignment_of(const io::GgufMetadata& metadata) {
  const auto found = metadata.find(kAlignmentKey);
  if (found == metadata.end()) return 32;
  const std::uint32_t alignment = found->second.as<std::uint32_t>().value_or(0);
  return std::has_single_bit(alignment) && alignment <= kMaxAlignment ? alignment : 0;
}

std::string alignment_rule() {
  return join_text(kAlignmentKey, " must be a uint32, and a power of two up to ", kMaxAlignment);
}

Header read_header(const InputFile& file) { return HeaderReader(file).read(); }

}  // namespace plait::detail::gguf
