#include "core/src/io/npy/header.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace plait::detail {
namespace {

// NumPy itself stops at 10,000 unless told otherwise.
constexpr std::uint32_t kMaxHeaderBytes = 1 << 20;
constexpr std::size_t kDataAlignment = 64;
// NumPy leaves room for the first size to grow to this many digits, so that appending is cheap.
constexpr std::size_t kGrowthDigits = 21;

/// NumPy writes the `code`. The format allows whatever numpy.dtype takes, and so the `letter` and
/// the dtype's name too. `l` and `L` are left out: their width depends on who wrote them.
struct Description {
  std::string_view code;
  std::string_view letter;
  ScalarType dtype;
};

constexpr Description kDescriptions[] = {
    {"b1", "?", kBool},      {"u1", "B", kUInt8},       {"i1", "b", kInt8},
    {"u2", "H", kUInt16},    {"i2", "h", kInt16},       {"u4", "I", kUInt32},
    {"i4", "i", kInt32},     {"u8", "Q", kUInt64},      {"i8", "q", kInt64},
    {"f2", "e", kFloat16},   {"f4", "f", kFloat32},     {"f8", "d", kFloat64},
    {"c8", "F", kComplex64}, {"c16", "D", kComplex128},
};

/// Reads the Python literal `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
 public:
  HeaderParser(const InputFile& file, std::string_view text) : file_(file), rest_(text) {}

  NpyHeader parse() {
    unsigned seen = 0;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        description();
        seen |= 1;
      } else if (key == "fortran_order") {
        header_.fortran_order = accept("True");
        if (!header_.fortran_order && !accept("False")) refuse("True or False");
        seen |= 2;
      } else if (key == "shape") {
        shape();
        seen |= 4;
      } else {
        file_.damaged("its header has the unknown key ", quote(key));
      }
      if (!accept(",") && !rest_.starts_with('}')) refuse("a comma");
    }
    skip_space();
    if (!rest_.empty()) refuse("its end");
    if (seen != 7) file_.damaged("its header needs descr, fortran_order and shape");
    return header_;
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    file_.damaged("its header has ", quote(rest_.substr(0, 24)), " in place of ", expected);
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(quote(token));
  }

  std::string_view string() {
    accept("u");  // Python 2
    const bool quoted = rest_.starts_with('\'') || rest_.starts_with('"');
    const std::size_t end = quoted ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) refuse("a string");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void description() {
    if (accept("[")) {
      file_.refuse(ErrorCode::Unsupported, "holds a structured array; save each field by itself");
    }
    const std::string_view whole = string();
    const std::string_view code = whole.substr(whole.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const auto& [known, letter, dtype] : kDescriptions) {
      if (code != known && code != letter && whole != to_string(dtype)) continue;
      header_.spec.dtype = dtype;
      header_.big_endian = whole.starts_with('>') && element_size(dtype) > 1;
      return;
    }
    const char* remedy = "; save it as bool, integers, or floats of up to 64 bits";
    if (code.starts_with('O')) remedy = " (pickled Python objects); save an array of numbers";
    if (code == "l" || code == "L") remedy = ", whose width varies; save it as int32 or int64";
    if (code.starts_with('V') || code == "f1") {
      remedy = ", as bfloat16 and float8 come out when NumPy saves them; use safetensors for those";
    }
    file_.refuse(ErrorCode::Unsupported, "holds the dtype ", quote(whole), remedy);
  }

  void shape() {
    Dims sizes;
    expect("(");
    while (!accept(")")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) refuse("a size");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2
      if (sizes.size() == kMaxRank) {
        file_.refuse(ErrorCode::Unsupported, "is past the limit of ", kMaxRank, " axes");
      }
      sizes.push_back(size);
      if (!accept(",") && !rest_.starts_with(')')) refuse("a comma");
    }
    header_.spec.sizes = sizes;
  }

  const InputFile& file_;
  std::string_view rest_;
  NpyHeader header_;
};

}  // namespace

NpyHeader read_npy_header(const InputFile& file) {
  const std::string start = file.text(0, 12);
  if (!start.starts_with(kNpyMagic)) refuse_format(file, "a .npy file");
  file.check_reaches(12);
  const int major = static_cast<unsigned char>(start[6]);
  const int minor = static_cast<unsigned char>(start[7]);
  if (major < 1 || major > 3 || minor != 0) {
    file.refuse(ErrorCode::Unsupported, "has .npy version ", major, ".", minor,
                "; save it as 1.0, 2.0 or 3.0");
  }
  const std::int64_t length_bytes = major == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, start.data() + 8, length_bytes);
  if (length > kMaxHeaderBytes) {
    file.refuse(ErrorCode::Unsupported, "claims a header of ", length, " bytes, past the limit of ",
                kMaxHeaderBytes);
  }
  const std::int64_t data_offset = 8 + length_bytes + length;
  file.check_reaches(data_offset);

  NpyHeader header = HeaderParser(file, file.text(8 + length_bytes, length)).parse();
  header.data_offset = data_offset;
  std::size_t nbytes = 0;
  try {
    nbytes = header.spec.nbytes();
  } catch (const Error&) {
    file.damaged("its shape ", header.spec.sizes, " is impossibly large");
  }
  // More may follow: np.save can add arrays to an open file, and np.load then reads the first.
  file.check_reaches(data_offset + nbytes);
  return header;
}

std::string format_npy_header(const TensorSpec& spec) {
  const auto* row = std::find_if(std::begin(kDescriptions), std::end(kDescriptions),
                                 [&](const auto& known) { return known.dtype == spec.dtype; });
  if (row == std::end(kDescriptions)) {
    fail(ErrorCode::Unsupported, "save", ".npy has no dtype for ", spec, "; ",
         is_floating_type(spec.dtype)  ? "save it as safetensors, or convert it to float32"
         : is_complex_type(spec.dtype) ? "convert it to complex64"
                                       : "reinterpret() it as integers");
  }
  const std::string list = to_string(spec.sizes);
  std::string text =
      join_text("{'descr': '", element_size(spec.dtype) == 1 ? "|" : "<", row->code,
                "', 'fortran_order': False, 'shape': (", list.substr(1, list.size() - 2),
                spec.sizes.size() == 1 ? "," : "", "), }");
  if (!spec.sizes.empty()) text.append(kGrowthDigits - std::to_string(spec.sizes[0]).size(), ' ');
  const std::size_t unpadded = kNpyMagic.size() + 4 + text.size() + 1;
  text.append(kDataAlignment - unpadded % kDataAlignment, ' ');
  text += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(text.size() & 0xff),
                                     static_cast<char>(text.size() >> 8)};
  return join_text(kNpyMagic, std::string_view(version_and_length, 4), text);
}

}  // namespace plait::detail
