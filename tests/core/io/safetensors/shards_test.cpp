// Indexes of safetensors shards.

#include <fcntl.h>
#include <plait/io/safetensors.h>
#include <plait/plait.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <thread>

#include "tests/core/io/scratch_files.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

namespace fs = std::filesystem;
using io::load_safetensors;
using io::SafetensorsEntry;
using io::SafetensorsFile;
using io::SafetensorsWriter;
using Floats = std::vector<float>;

class Shards : public testing::Test, protected ScratchFiles {
 protected:
  /// Ready to commit "index", and `count` shards that each hold `value` under their own name.
  SafetensorsWriter writer_of(std::size_t count, float value) const {
    std::vector<SafetensorsEntry> entries;
    io::SafetensorsIndex index;
    for (std::size_t i = 0; i < count; ++i) {
      entries.push_back({std::to_string(i), "F32", {}, 4, i});
      index.shards.push_back({std::to_string(i)});
    }
    SafetensorsWriter writer = SafetensorsWriter::sharded(path("index"), entries, index);
    for (const SafetensorsEntry& entry : entries) writer.append(entry.name, full({}, value));
    return writer;
  }

  Floats values() const {
    Floats all;
    for (const auto& named : load_safetensors(path("index"))) {
      all.push_back(named.second.item<float>());
    }
    return all;
  }
};

TEST_F(Shards, AnIndexFindsItsShardsBesideItsLinkInACache) {
  write("blobs/1", file_of_one_float("a", 1));
  write("blobs/2",
        safetensors_bytes(R"({"__metadata__":{"format":"pt"},)" + member("a", "F32", "", 0, 4) +
                              ',' + member("b", "F32", "", 4, 8) + ',' +
                              member("unlisted", "F32", "", 8, 12) + '}',
                          bytes_of(Floats{-1, 2, 3})));
  write("blobs/3",
        "\xef\xbb\xbf{\r\n\"metadata\": {\"total_size\": 8, \"by\": [\"me\"]},\r\n"
        "\"weight_map\": {\"b\": \"0.st\", \"a\": \"1.st\"}}\r\n");
  fs::create_directory(path("snapshot"));
  fs::create_symlink("../blobs/1", path("snapshot/1.st"));
  fs::create_symlink("../blobs/2", path("snapshot/0.st"));
  fs::create_symlink("../blobs/3", path("snapshot/index"));

  const SafetensorsFile file(path("snapshot/index"));
  EXPECT_EQ(file.entries().size(), 3U);
  EXPECT_EQ(file.tensor("a").item<float>(), 1);
  EXPECT_EQ(file.tensor("b").item<float>(), 2);
  EXPECT_EQ(file.tensor("unlisted").item<float>(), 3);
  EXPECT_EQ(file.metadata(), (io::Metadata{{"format", "pt"}}));
  const io::SafetensorsIndex index = file.index().value_or(io::SafetensorsIndex{});
  EXPECT_EQ(index.shards.at(file.find("a")->shard).path, "1.st");
  EXPECT_EQ(index.metadata.at("by"), "[\"me\"]");
}

TEST_F(Shards, ABadIndexIsRefusedWithItsCause) {
  write("a.st", file_of_one_float("a", 1));
  fs::create_symlink("../blobs/gone", path("dangling.st"));
  const std::pair<std::string, const char*> cases[] = {
      {R"("b": "a.st")", "which lacks it"},
      {R"("a": "missing.st")", "missing.st\" cannot be opened"},
      {R"("a": "dangling.st")", "is a link to"},
      {R"("a": "../a.st")", "not a file in its folder"},
      {"\"a\": \"" + path("a.st").string() + '"', "not a file in its folder"},
      {R"("a": "a.st\u0000x")", "NUL"},
      {R"("a": "bad")", "is not a safetensors file"},
      {R"("a": 1)", "not a file name"},
      {R"("a": ["a.st"])", "not a file name"},
      {R"("a": "a.st", "a": "b.st")", "two shards"},
      {R"(}, "weight_map": {)", "twice"},
      {"\"a\": \"" + std::string(5000, 'a') + '"', "not a file in its folder"},
      {R"("a": 1e999)", "too large"},
      {"\n\"a\": \"a.st\",", "on line 2"},
  };
  for (const auto& [members, cause] : cases) {
    write("bad", "{\"weight_map\": {" + members + "}}");
    EXPECT_TRUE(mentions(refusal([&] { load_safetensors(path("bad")); }), cause));
  }
}

TEST_F(Shards, AShardedWriterWritesTheShardsAndTheirIndex) {
  std::vector entries = {SafetensorsEntry::of("a", {kFloat32, {2}}),
                         SafetensorsEntry::of("b", {kFloat32, {}})};
  entries[0].shard = 1;
  io::SafetensorsIndex index = {{{"0.st"}, {"1.st", {{"k", "v"}}}}, {{"total_size", "1"}}};
  SafetensorsWriter writer = SafetensorsWriter::sharded(path("index"), entries, index);
  writer.append("a", arange(2));
  writer.append("b", ones({}));
  writer.commit();
  EXPECT_EQ(contents("index"), R"({
  "metadata": {
    "total_size": 12
  },
  "weight_map": {
    "a": "1.st",
    "b": "0.st"
  }
}
)");
  EXPECT_EQ(SafetensorsFile(path("1.st")).metadata().at("k"), "v");
  EXPECT_EQ(load_safetensors(path("index")).at("a").to_vector<float>(), (Floats{0, 1}));

  index.shards[1].path = "./0.st";
  EXPECT_THROW(SafetensorsWriter::sharded(path("other"), entries, index), Error);
  index.shards.pop_back();
  EXPECT_THROW(SafetensorsWriter::sharded(path("other"), entries, index), Error);
  EXPECT_EQ(listing(), (Names{"0.st", "1.st", "index"}));
}

TEST_F(Shards, TwoSpellingsOfAPathAreOneShard) {
  io::save_safetensors({{"a", ones({})}, {"b", ones({})}}, path("0.st"));
  write("index", R"({"weight_map": {"a": "0.st", "b": "./0.st", "a": "0.st"}})");
  const SafetensorsFile file(path("index"));
  EXPECT_EQ(file.entries().size(), 2U);
  EXPECT_EQ(file.index().value_or(io::SafetensorsIndex{}).shards.size(), 1U);
}

TEST_F(Shards, AnIndexKeepsAnyMetadataAsJsonText) {
  const std::string shape = "[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17]";  // of no tensor
  write("index", R"({"other": {"weight_map": [1]}, "weight_map": {}, "metadata": {"shape": )" +
                     shape + R"(, "x": {"z": [-1, 0.5, {}, [], "[\n"], "a": null}, "on": true}})");
  EXPECT_EQ(
      SafetensorsFile(path("index")).index().value_or(io::SafetensorsIndex{}).metadata,
      (io::Metadata{
          {"shape", shape}, {"x", R"({"z":[-1,0.5,{},[],"[\n"],"a":null})"}, {"on", "true"}}));
}

TEST_F(Shards, NoIndexIsWrittenThatCouldNotBeRead) {
  const auto save = [&](const std::string& value) {
    SafetensorsWriter::sharded(path("index"), {}, {.metadata = {{"k", value}}}).commit();
  };
  EXPECT_ERROR(InvalidArgument, "JSON text", save("bare"));
  EXPECT_ERROR(InvalidArgument, "JSON text", save({"1\0x", 3}));
  EXPECT_ERROR(InvalidArgument, "JSON text", save("\xef\xbb\xbf[]"));
  EXPECT_ERROR(Unsupported, "64 levels", save(std::string(63, '[') + std::string(63, ']')));
  EXPECT_EQ(listing(), Names{});
}

TEST_F(Shards, ReplacingThemLeavesNoOtherFile) {
  writer_of(3, 1).commit();
  writer_of(3, 2).commit();
  EXPECT_EQ(values(), (Floats{2, 2, 2}));
  EXPECT_EQ(listing(), (Names{"0", "1", "2", "index"}));
}

TEST_F(Shards, ACommitThatStopsBetweenTwoShardsLeavesNoMixture) {
  writer_of(3, 1).commit();
  SafetensorsWriter writer = writer_of(3, 2);
  fs::remove(path("1"));
  fs::create_directory(path("1"));  // no file can be renamed over it
  EXPECT_ERROR(Io, "/1\" cannot be written", writer.commit());
  EXPECT_EQ(values(), (Floats{2, 2, 2}));
}

TEST_F(Shards, ALoadDuringAReplacementGivesAllTheOldOrAllTheNew) {
  constexpr std::size_t kShards = 20;
  writer_of(kShards, 0).commit();
  std::atomic<bool> is_done = false;
  const std::jthread writer([&] {
    for (int round = 1; round <= 20; ++round)
      writer_of(kShards, static_cast<float>(round)).commit();
    is_done = true;
  });
  do {
    Floats loaded;
    const std::string error = refusal([&] { loaded = values(); });
    if (loaded.empty()) {
      ASSERT_TRUE(mentions(error, "keeps being replaced"));
    } else {
      ASSERT_EQ(loaded, Floats(kShards, loaded[0]));
    }
  } while (!is_done);
}

TEST_F(Shards, WritersToOneFolderTakeTurns) {
  SafetensorsWriter writers[] = {writer_of(20, 1), writer_of(20, 2)};
  // A third writer has the lock, and is then killed, which leaves the file.
  const int lock = open(write(".plait-lock", "").c_str(), O_RDWR | O_CLOEXEC);
  ASSERT_EQ(flock(lock, LOCK_EX), 0);
  std::future<void> first = std::async(std::launch::async, [&] { writers[0].commit(); });
  std::future<void> second = std::async(std::launch::async, [&] { writers[1].commit(); });
  first.wait_for(std::chrono::milliseconds(200));  // the chance to go wrong
  EXPECT_FALSE(fs::exists(path("0")));
  close(lock);
  first.get();
  second.get();
  const Floats loaded = values();
  EXPECT_EQ(loaded, Floats(20, loaded[0]));
  EXPECT_EQ(listing().size(), 21U);
}

TEST_F(Shards, AnIndexThatAppearsAfterAWriterHasBegunIsReplacedAsAWhole) {
  SafetensorsWriter late = writer_of(3, 2);
  writer_of(3, 1).commit();
  fs::remove(path("1"));
  fs::create_directory(path("1"));
  EXPECT_ERROR(Io, "/1\" cannot be written", late.commit());
  EXPECT_EQ(values(), (Floats{2, 2, 2}));
}

}  // namespace
}  // namespace plait::test
