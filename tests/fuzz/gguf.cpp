// GGUF files: any bytes, as a whole file or as one part of a split one.

#include <plait/io/gguf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "tests/core/io/gguf/raw_gguf.h"
#include "tests/fuzz/target.h"

namespace plait::test::fuzz {
namespace {

enum Mode : char { kWholeFile, kWithData, kSecondPart };

/// Reads a file that plait has accepted, and throws where the bytes run out.
class NaiveReader {
 public:
  struct Info {
    Dims sizes;
    std::uint64_t offset = 0;
  };

  explicit NaiveReader(const std::string& bytes) : bytes_(bytes) {
    const std::uint64_t tensor_count = number(8);
    std::size_t alignment = 32;
    for (std::uint64_t count = number(8); count > 0; --count) {
      const std::string key = take(number(8));
      const std::size_t start = at_;
      skip(number(4));
      values[key] = bytes_.substr(start, at_ - start);
      if (key == "general.alignment") std::memcpy(&alignment, &bytes_[at_ - 4], 4);
    }
    for (std::uint64_t count = tensor_count; count > 0; --count) {
      Info& info = tensors[take(number(8))];
      for (std::uint64_t rank = number(4); rank > 0; --rank)
        info.sizes.push_back(static_cast<std::int64_t>(number(8)));
      std::reverse(info.sizes.begin(), info.sizes.end());
      number(4);
      info.offset = number(8);
    }
    for (auto& [name, info] : tensors) info.offset += (at_ + alignment - 1) / alignment * alignment;
  }

  std::map<std::string, std::string> values;  // each with its type, as it is encoded
  std::map<std::string, Info> tensors;

 private:
  std::string take(std::size_t count) {
    require(count <= bytes_.size() - at_, "an accepted header lies within its file");
    return bytes_.substr(std::exchange(at_, at_ + count), count);
  }

  std::uint64_t number(std::size_t width) {
    std::uint64_t value = 0;
    take(width).copy(reinterpret_cast<char*>(&value), width);
    return value;
  }

  void skip(std::uint64_t type) {
    if (type == raw_gguf::kList) {
      const std::uint64_t element_type = number(4);
      for (std::uint64_t count = number(8); count > 0; --count) skip(element_type);
    } else {
      take(type == raw_gguf::kText ? number(8) : std::string_view("1122444100888").at(type) - '0');
    }
  }

  const std::string& bytes_;
  std::size_t at_ = 8;
};

void check_tensors(const io::GgufFile& file, const std::string& bytes) {
  const NaiveReader naive(bytes);
  for (const auto& [name, info] : naive.tensors) {
    const io::GgufEntry* entry = file.find(name);
    require(entry != nullptr && entry->sizes == info.sizes, "each tensor is listed with its sizes");
    const std::string data = bytes.substr(info.offset, entry->nbytes);
    require(gather(file.bytes(name)) == data, "bytes() gives the file's bytes");
    if (entry->scalar_type()) {
      require(gather(file.tensor(name)) == data, "tensor() gives them too");
    } else if (nn::Weight weight; succeeds([&] { weight = file.weight(entry->name); })) {
      require(weight.sizes() == info.sizes && gather(weight.data()) == data,
              "and so does weight()");
    }
  }
}

void check_saving(const io::GgufFile& file, const std::string& bytes, const Folder& folder) {
  const bool saved = succeeds([&] {
    io::GgufWriter writer(folder.path("out"), file.entries(), file.metadata());
    for (const io::GgufEntry& entry : file.entries()) {
      writer.append(entry.name,
                    entry.scalar_type() ? file.tensor(entry.name) : file.bytes(entry.name));
    }
    writer.commit();
  });
  require(saved == std::ranges::all_of(file.entries(),
                                       [](const io::GgufEntry& entry) {
                                         return entry.name.size() < 64 && entry.sizes.size() <= 4;
                                       }),
          "what llama.cpp could open is saved, and nothing else");
  if (!saved) return;
  const std::string copy = folder.contents("out");
  const NaiveReader before(bytes);
  const NaiveReader after(copy);
  require(before.values == after.values && before.tensors.size() == after.tensors.size(),
          "saving keeps every value with its type");
  check_tensors(file, copy);
}

void run(Choices& choices) {
  static const Folder folder;
  static const std::filesystem::path first_part =
      folder.write("m-00001-of-00002.gguf", raw_gguf::part(0, 2, "a", 1, 2));
  const std::int64_t mode = choices.between(kWholeFile, kSecondPart);
  std::string bytes(choices.rest());
  if (mode == kWithData) bytes += noise(4096, 1);
  const std::filesystem::path path =
      folder.write(mode == kSecondPart ? "m-00002-of-00002.gguf" : "in", bytes);
  std::optional<io::GgufFile> opened;
  if (!succeeds([&] { opened.emplace(path); })) return;
  const io::GgufFile& file = opened.value();
  check_tensors(file, bytes);
  if (file.parts().front() != first_part) check_saving(file, bytes, folder);
}

std::vector<std::string> seeds() {
  using namespace raw_gguf;
  const std::string whole = sample();
  return {
      char{kWithData} + whole.substr(0, whole.size() - 196),
      char{kWithData} + file({}, {info("k", {256, 2, 1}, kQ4_K, 0), info("e", {0, 9}, kF16, 0)}),
      char{kWholeFile} + file({key("general.alignment", kU32, u32(8)), key("b", kFlag, "\1")},
                              {info("q", {32}, kQ8_0, 0)}, q8_0_block(1), 8),
      char{kSecondPart} + part(1, 2, "b", 2, 2)};
}

}  // namespace

const Target kGguf = {"gguf", run, seeds};

}  // namespace plait::test::fuzz
