// .npy files: any bytes; any text as the header; or a sound file of any shape, dtype and order.

#include <plait/io/npy.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "tests/fuzz/target.h"
#include "tests/support/view_check.h"

namespace plait::test::fuzz {
namespace {

enum Mode : char { kWholeFile, kHeaderText, kSoundFile };

// Enough for gaps that the reader of Fortran order skips.
constexpr std::int64_t kMaxDataBytes = 64 << 10;

constexpr std::pair<const char*, ScalarType> kCodes[] = {
    {"b1", kBool},  {"u1", kUInt8},   {"i2", kInt16},     {"f2", kFloat16},    {"u4", kUInt32},
    {"i8", kInt64}, {"f8", kFloat64}, {"c8", kComplex64}, {"c16", kComplex128}};

/// The array in row-major order and little-endian, taken straight from the file's bytes.
std::string naive_elements(const std::string& bytes, const io::NpyFile& file) {
  const TensorSpec spec = file.spec();
  if (spec.numel() == 0) return "";
  const std::size_t length_bytes = bytes[6] == 1 ? 2 : 4;
  std::size_t length = 0;
  std::memcpy(&length, &bytes[8], length_bytes);
  Dims strides = spec.sizes;
  std::int64_t step = element_size(spec.dtype);
  for (std::size_t i = 0; i < strides.size(); ++i) {
    const std::size_t d = file.is_fortran_order() ? i : strides.size() - 1 - i;
    strides[d] = std::exchange(step, step * spec.sizes[d]);
  }
  std::string elements;
  for (const std::int64_t offset : element_offsets(spec.sizes, strides)) {
    elements.append(bytes, 8 + length_bytes + length + offset, element_size(spec.dtype));
  }
  const std::int64_t part = element_size(to_real_type(spec.dtype));
  for (auto at = elements.begin(); file.is_big_endian() && at < elements.end(); at += part) {
    std::reverse(at, at + part);
  }
  return elements;
}

/// Empty if the file is refused.
std::optional<io::NpyFile> check(const std::string& bytes, Choices& choices) {
  static const Folder folder;
  const std::filesystem::path path = folder.write("in", bytes);
  std::optional<io::NpyFile> opened;
  if (!succeeds([&] { opened.emplace(path); })) return std::nullopt;
  const io::NpyFile& file = opened.value();

  const std::string expected = naive_elements(bytes, file);
  const Tensor x = file.tensor();
  require(x.spec() == file.spec() && gather(x) == expected, "tensor() gives the file's elements");

  const std::int64_t first = choices.between(0, x.numel());
  const Tensor part = empty({choices.between(0, x.numel() - first)}, {.dtype = x.scalar_type()});
  file.read(first, part);
  require(gather(part) == expected.substr(first * x.element_size(), part.nbytes()),
          "read() gives any range of them");

  io::save_npy(x, folder.path("out"));
  require(io::NpyFile(folder.path("out")).spec() == x.spec() &&
              folder.contents("out").ends_with(expected),
          "saving keeps the spec and the elements");
  return opened;
}

void check_sound_file(Choices& choices, const std::string& data) {
  const auto [code, dtype] = choices.among(kCodes);
  const bool big_endian = choices.one_in(2);
  const bool fortran_order = choices.one_in(2);
  TensorSpec spec = {dtype};
  std::string shape;
  std::int64_t room = kMaxDataBytes / element_size(dtype);
  for (std::int64_t rank = choices.between(0, choices.one_in(8) ? kMaxRank : 4); rank > 0; --rank) {
    const std::int64_t size =
        choices.one_in(8) ? choices.between(0, room) : std::min(choices.between(1, 5), room);
    room /= std::max<std::int64_t>(size, 1);
    spec.sizes.push_back(size);
    shape += std::to_string(size) + ",";
  }
  const std::string header = std::string("{'descr': '") + (big_endian ? ">" : "<") + code +
                             "', 'fortran_order': " + (fortran_order ? "True" : "False") +
                             ", 'shape': (" + shape + ")}";
  const auto version = static_cast<char>(choices.between(1, 3));
  const auto file = check(npy_bytes(header, data.substr(0, spec.nbytes()), version), choices);
  require(file && file->spec() == spec && file->is_fortran_order() == fortran_order &&
              file->is_big_endian() == (big_endian && element_size(dtype) > 1),
          "a sound file is read as its header says");
}

void run(Choices& choices) {
  static const std::string data = noise(kMaxDataBytes, 1);
  const std::int64_t mode = choices.between(kWholeFile, kSoundFile);
  const std::string text(choices.rest());
  if (mode == kWholeFile) check(text, choices);
  if (mode == kHeaderText) check(npy_bytes(text, data.substr(0, 1024), 2), choices);
  if (mode == kSoundFile) check_sound_file(choices, data);
}

std::vector<std::string> seeds() {
  std::vector<std::string> seeds;
  for (const std::string header : {
           "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }",
           R"({"shape":(3,1,2),"fortran_order":True,"descr":">c8"})",
           "{u'descr': u'|b1', u'fortran_order': True, u'shape': (0L, 9223372036854775807L)}",
           "{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': ()}",
       }) {
    seeds.push_back(char{kHeaderText} + header);
    seeds.push_back(char{kWholeFile} + npy_bytes(header, noise(48, 1)));
    seeds.push_back(char{kSoundFile} + noise(48, seeds.size()));
  }
  return seeds;
}

}  // namespace

const Target kNpy = {"npy", run, seeds};

}  // namespace plait::test::fuzz
