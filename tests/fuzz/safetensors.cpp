// safetensors files and indexes, beside a naive reader that parses the JSON into a tree.

#include <plait/io/safetensors.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "tests/fuzz/target.h"

namespace plait::test::fuzz {
namespace {

using Json = nlohmann::json;

// Any bytes, as an index is; or the header, a NUL and the data, with the length filled in.
enum Mode : char { kWholeFile, kHeaderAndData };

const std::string kMetadata = R"("__metadata__":{"format":"pt","k\u00e9":"\n"})";

/// The shards that an index can name. Both hold an `a`.
const std::map<std::string, std::string> kShards = {
    {"0.st", safetensors_bytes('{' + kMetadata + ',' + member("a", "F32", "", 0, 4) + ',' +
                                   member("b", "F4", "2,2", 4, 6) + '}',
                               "012345")},
    {"1.st", safetensors_bytes(
                 '{' + member("a", "I8", "2", 0, 2) + ',' + member("c", "BF16", "1,1", 2, 4) + '}',
                 "6789")},
};

struct NaiveFile {
  explicit NaiveFile(const std::string& bytes) {
    std::size_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof length);
    header = Json::parse(bytes.substr(8, length));
    data = bytes.substr(8 + length);
  }

  void check_tensor(const io::SafetensorsFile& file, const std::string& name) const {
    const Json& listed = header.at(name);
    const io::SafetensorsEntry* entry = file.find(name);
    require(entry != nullptr && entry->dtype == listed.at("dtype").get<std::string>() &&
                entry->sizes == Dims(listed.at("shape").get<std::vector<std::int64_t>>()),
            "an entry is as listed");
    const auto range = listed.at("data_offsets").get<std::vector<std::size_t>>();
    const std::string expected = data.substr(range.at(0), range.at(1) - range.at(0));
    require(gather(file.bytes(name)) == expected, "bytes() gives the tensor's part of the file");
    if (entry->scalar_type()) require(gather(file.tensor(name)) == expected, "so does tensor()");
    const TensorSpec spec = entry->storage_spec();
    const Tensor part = empty({spec.numel() / 2}, {.dtype = spec.dtype});
    file.read(name, spec.numel() - part.numel(), part);
    require(expected.ends_with(gather(part)), "read() gives a range of it");
  }

  Json header;
  std::string data;
};

void check_single(const io::SafetensorsFile& file, const std::string& bytes) {
  NaiveFile naive(bytes);
  const Json metadata = naive.header["__metadata__"];
  require(file.metadata() == (metadata.is_null() ? io::Metadata{} : metadata.get<io::Metadata>()),
          "the metadata is as listed");
  require(file.entries().size() == naive.header.size() - 1, "every tensor is listed once");
  std::size_t covered = 0;
  for (const io::SafetensorsEntry& entry : file.entries()) {
    naive.check_tensor(file, entry.name);
    covered += entry.nbytes;
  }
  require(covered == naive.data.size(), "the tensors cover the data");
}

void check_index(const io::SafetensorsFile& file, const io::SafetensorsIndex& index,
                 const std::string& bytes) {
  Json root = Json::parse(bytes);
  for (const auto& [name, shard] : root.at("weight_map").get<io::Metadata>()) {
    NaiveFile(kShards.at(std::filesystem::path(shard).filename())).check_tensor(file, name);
  }
  Json metadata = Json::object();
  for (const auto& [key, text] : index.metadata) metadata[key] = Json::parse(text);
  require(metadata == (root["metadata"].is_object() ? root["metadata"] : Json::object()),
          "the index's metadata is as listed");
}

void rewrite(const io::SafetensorsFile& file, const std::filesystem::path& path) {
  const std::optional<io::SafetensorsIndex>& index = file.index();
  io::SafetensorsWriter writer = index
                                     ? io::SafetensorsWriter::sharded(path, file.entries(), *index)
                                     : io::SafetensorsWriter(path, file.entries(), file.metadata());
  for (const io::SafetensorsEntry& entry : file.entries()) {
    writer.append(entry.name,
                  entry.scalar_type() ? file.tensor(entry.name) : file.bytes(entry.name));
  }
  writer.commit();
}

void check_round_trip(const io::SafetensorsFile& file) {
  static const Folder folder;
  rewrite(file, folder.path("out"));
  const std::string first = folder.contents("out");
  const io::SafetensorsFile copy(folder.path("out"));
  require(copy.entries().size() == file.entries().size() && copy.metadata() == file.metadata(),
          "saving keeps the tensors and the metadata");
  for (const io::SafetensorsEntry& entry : file.entries()) {
    const io::SafetensorsEntry* same = copy.find(entry.name);
    require(same != nullptr && same->dtype == entry.dtype && same->sizes == entry.sizes &&
                gather(copy.bytes(entry.name)) == gather(file.bytes(entry.name)),
            "saving keeps each tensor");
  }
  rewrite(copy, folder.path("out"));
  require(folder.contents("out") == first, "saving over the source gives the same bytes again");
}

struct FolderOfShards : Folder {
  FolderOfShards() {
    for (const auto& [name, bytes] : kShards) write(name, bytes);
  }
};

void run(Choices& choices) {
  static const FolderOfShards folder;
  const std::int64_t mode = choices.between(kWholeFile, kHeaderAndData);
  std::string bytes(choices.rest());
  if (mode == kHeaderAndData) {
    const std::string json = bytes.substr(0, bytes.find('\0'));
    bytes = safetensors_bytes(json, bytes.erase(0, json.size() + 1));
  }
  const std::filesystem::path path = folder.write("in", bytes);
  std::optional<io::SafetensorsFile> opened;
  if (!succeeds([&] { opened.emplace(path); })) return;
  const io::SafetensorsFile& file = opened.value();
  if (const std::optional<io::SafetensorsIndex>& index = file.index()) {
    check_index(file, *index, bytes);
  } else {
    check_single(file, bytes);
  }
  check_round_trip(file);
}

std::vector<std::string> seeds() {
  std::vector<std::string> seeds = {
      char{kWholeFile} + kShards.at("0.st"),
      char{kWholeFile} + std::string(R"({"weight_map":{"a":"0.st","b":"./0.st"}})"),
      char{kWholeFile} + std::string("\xef\xbb\xbf{\r\n") +
          R"("metadata": {"total_size": 6, "x": [-1, 2.5e3, {"y": null}, true, "\t"]},
             "weight_map": {"a": "1.st", "b": "0.st", "c": "1.st"}})"};
  for (const std::string& members : {
           member("w", "F32", "2,1", 0, 8),
           kMetadata + ',' + member("a", "U8", "", 0, 1) + ',' + member("b", "NEW", "3", 1, 8),
           member("\\ud83d\\ude00", "C64", "", 0, 8) + ',' + member("", "F64", "0,99999999", 8, 8),
           member("x", "F6_E2M3", "8", 0, 6) + ',' + member("y", "I16", "1", 6, 8),
           std::string(R"("w":{"data_offsets":[0,8],"z":{"shape":[[-1.5,false]]},"shape":[8],
                           "dtype":"BOOL"},"__metadata__":null)"),
       }) {
    seeds.push_back(char{kHeaderAndData} + ('{' + members + '}') + '\0' + "01234567");
  }
  return seeds;
}

}  // namespace

const Target kSafetensors = {"safetensors", run, seeds};

}  // namespace plait::test::fuzz
