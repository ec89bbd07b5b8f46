#include <grp.h>
#include <plait/io/safetensors.h>
#include <plait/plait.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/core/io/scratch_files.h"
#include "tests/support/device_test.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

namespace fs = std::filesystem;
using io::load_safetensors;
using io::SafetensorsEntry;
using io::SafetensorsFile;
using io::SafetensorsWriter;
using io::save_safetensors;
using Floats = std::vector<float>;

class Safetensors : public testing::Test, protected ScratchFiles {
 protected:
  std::string refusal_of(const std::string& bytes) const {
    return refusal([&] { const SafetensorsFile file(write("bad", bytes)); });
  }
};

TEST_F(Safetensors, TensorsAreReadOnlyViewsThatOutliveTheFile) {
  std::string json = R"({"__metadata__":{"format":"pt"},)" + member("w", "F32", "2,2", 0, 16) + '}';
  json.resize(128, ' ');
  write("a", safetensors_bytes(json, bytes_of(Floats{1, 2, 3, 4})));
  Tensor w;
  {
    const SafetensorsFile file(path("a"));
    EXPECT_EQ(file.metadata(), (io::Metadata{{"format", "pt"}}));
    EXPECT_EQ(file.find("v"), nullptr);
    EXPECT_TRUE(mentions(refusal([&] { file.tensor("v"); }), R"(has no tensor "v")"));
    w = file.tensor("w");
    EXPECT_EQ(w.data_ptr(), file.bytes("w").data_ptr());
  }
  fs::remove(path("a"));
  EXPECT_EQ(w.spec(), (TensorSpec{kFloat32, {2, 2}}));
  EXPECT_EQ(w.to_vector<float>(), (Floats{1, 2, 3, 4}));
  EXPECT_ERROR(ReadOnly, "zero_", w.zero_());
}

TEST_F(Safetensors, DataAtAnyByteLoadsAligned) {
  std::string json = '{' + member("w", "F32", "2", 0, 8) + '}';
  for (int shift = 0; shift < 4; ++shift, json += ' ') {
    const Tensor w =
        load_safetensors(write("a", safetensors_bytes(json, bytes_of(Floats{5, 6})))).at("w");
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(w.data_ptr()) % 4, 0U);
    EXPECT_TRUE(w.is_read_only());
    EXPECT_EQ(w.to_vector<float>(), (Floats{5, 6}));
  }
}

TEST_F(Safetensors, AcceptsWhatOtherWritersVary) {
  const std::string json = R"( { "w\u00e9" : {"data_offsets": [0, 4], "note": {"shape": [[-1.5]]},
      "shape": [1], "dtype": "F32"}, "__metadata__": null }  )";
  const auto tensors = load_safetensors(write("a", safetensors_bytes(json, bytes_of(Floats{7}))));
  EXPECT_EQ(tensors.at("w\xc3\xa9").item<float>(), 7);
}

TEST_F(Safetensors, ForeignDtypesAreListedWithTheirBytes) {
  const std::string json =
      '{' + member("a", "F4", "2,2", 0, 2) + ',' + member("b", "F6_E2M3", "4", 2, 5) + ',' +
      member("c", "F8_E8M0", "1", 5, 6) + ',' + member("d", "FUTURE", "9", 6, 7) + ',' +
      member("e", "U8", "", 7, 8) + '}';
  const SafetensorsFile file(write("a", safetensors_bytes(json, "01234567")));
  ASSERT_EQ(file.entries().size(), 5U);
  EXPECT_EQ(file.find("a")->dtype, "F4");
  EXPECT_EQ(file.find("a")->sizes, (Dims{2, 2}));
  EXPECT_FALSE(file.find("c")->scalar_type());
  EXPECT_EQ(bytes_of(file.bytes("b").to_vector<std::uint8_t>()), "234");
  EXPECT_EQ(bytes_of(file.bytes("d").to_vector<std::uint8_t>()), "6");
  EXPECT_EQ(file.tensor("e").item<int>(), '7');
  EXPECT_ERROR(Unsupported, "bytes gives its data", file.tensor("a"));
}

TEST_F(Safetensors, WritesWiderDtypesFirstPaddedAndWithoutGaps) {
  const io::TensorMap tensors = {{"a", from_values<std::uint8_t>({9})},
                                 {"b", from_values<double>({2})},
                                 {"c", from_values<std::int16_t>({3, 4})}};
  std::string json = R"({"__metadata__":{"k":"v\n\""},)" + member("b", "F64", "1", 0, 8) + ',' +
                     member("c", "I16", "2", 8, 12) + ',' + member("a", "U8", "1", 12, 13) + '}';
  json.resize((json.size() + 7) / 8 * 8, ' ');
  for (const char* name : {"first", "second"}) {
    save_safetensors(tensors, path(name), {{"k", "v\n\""}});
    EXPECT_EQ(contents(name), safetensors_bytes(json, bytes_of<double>({2}) +
                                                          bytes_of<std::int16_t>({3, 4}) + '\x09'));
  }
}

TEST_F(Safetensors, EveryDtypeRoundTripsOrIsRefused) {
  const Tensor bytes = arange(48, {.dtype = kUInt8});
  for (const ScalarType dtype : kScalarTypes) {
    const auto save = [&] { save_safetensors({{"x", bytes.reinterpret(dtype)}}, path("a")); };
    if (!is_numeric_type(dtype) || dtype == kComplex32 || dtype == kComplex128) {
      EXPECT_TRUE(mentions(refusal(save), "safetensors has no dtype")) << dtype;
      continue;
    }
    save();
    const Tensor x = load_safetensors(path("a")).at("x");
    EXPECT_EQ(x.scalar_type(), dtype);
    EXPECT_TRUE(x.reinterpret(kUInt8).equal(bytes)) << dtype;
  }
}

class SafetensorsFrom : public DeviceTest, protected ScratchFiles {};
PLAIT_TEST_ON_EVERY_DEVICE(SafetensorsFrom);

TEST_P(SafetensorsFrom, StridedTensorsAreSavedInLogicalOrder) {
  const Tensor x = arange(6, on_device()).view({2, 3});
  save_safetensors({{"t", x.transpose(0, 1)},
                    {"f", x.flip({1}).slice(1, 0, 3, 2)},
                    {"e", x.select(1, 1).unsqueeze(1).expand({2, 2})}},
                   path("a"), {}, {.non_blocking = true});
  const auto tensors = load_safetensors(path("a"));
  EXPECT_EQ(tensors.at("t").to_vector<float>(), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(tensors.at("f").to_vector<float>(), (Floats{2, 0, 5, 3}));
  EXPECT_EQ(tensors.at("e").to_vector<float>(), (Floats{1, 1, 4, 4}));
}

TEST_F(Safetensors, ALargeStridedTensorIsSavedInPieces) {
  const Tensor rows = arange(2100, {.dtype = kInt64}).view({2, 1050, 1}).expand({-1, -1, 2100});
  save_safetensors({{"x", rows}}, path("a"));
  const Tensor x = load_safetensors(path("a")).at("x");
  EXPECT_TRUE(x.slice(2, 0, {}, 2099).equal(rows.narrow(2, 0, 2)));
}

TEST_F(Safetensors, DegenerateContentsRoundTrip) {
  save_safetensors({}, path("none"));
  EXPECT_EQ(contents("none"), safetensors_bytes("{}      "));
  EXPECT_TRUE(load_safetensors(path("none")).empty());

  const Tensor shared = arange(3);
  io::TensorMap tensors = {{"", full({}, 4)}, {"none", empty({0})}, {"rows", empty({2, 0})},
                           {"one", shared},   {"two", shared},      {{"\0\x1b\"", 3}, shared}};
  tensors["vast"] = empty({INT64_MAX, 0});
  save_safetensors(tensors, path("a"));
  const auto loaded = load_safetensors(path("a"));
  EXPECT_EQ(loaded.size(), tensors.size());
  for (const auto& [name, tensor] : tensors) EXPECT_TRUE(loaded.at(name).equal(tensor)) << name;
}

TEST_F(Safetensors, SavingOverTheMappedFileKeepsBothAndItsMode) {
  save_safetensors({{"x", arange(4)}}, path("a"));
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(path("a"), mode);
  const Tensor old = load_safetensors(path("a")).at("x");
  save_safetensors({{"x", old.flip({0})}}, path("a"));
  EXPECT_EQ(old.to_vector<float>(), (Floats{0, 1, 2, 3}));
  EXPECT_EQ(load_safetensors(path("a")).at("x").to_vector<float>(), (Floats{3, 2, 1, 0}));
  EXPECT_EQ(fs::status(path("a")).permissions(), mode);
  EXPECT_EQ(listing(), Names{"a"});
}

TEST_F(Safetensors, AFileThatAColleagueReplacesStaysInItsGroup) {
  constexpr gid_t kTeam = 4001;
  constexpr uid_t kColleague = 4002;
  if (geteuid() != 0 || chown(write("a", "old").c_str(), 0, kTeam) != 0) {
    GTEST_SKIP() << "acting as two users takes root";
  }
  fs::permissions(path(""), fs::perms::all);
  fs::permissions(path("a"), fs::perms::owner_all | fs::perms::group_all);
  const pid_t child = fork();
  if (child == 0) {
    if (setgroups(1, &kTeam) == 0 && setgid(kColleague) == 0 && setuid(kColleague) == 0) {
      refusal([&] { save_safetensors({}, path("a")); });
    }
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  struct stat status = {};
  ASSERT_EQ(stat(path("a").c_str(), &status), 0);
  if (status.st_uid != kColleague) GTEST_SKIP() << "another user cannot write in " << path("");
  EXPECT_EQ(status.st_gid, kTeam);
}

TEST_F(Safetensors, SavingFollowsLinksAndRefusesWhatIsNoFile) {
  const auto save = [&](const std::string& name) {
    return refusal([&] { save_safetensors({{"x", ones({})}}, path(name)); });
  };
  fs::create_symlink("real", path("link"));
  save("link");
  EXPECT_TRUE(fs::is_symlink(path("link")));
  EXPECT_EQ(load_safetensors(path("real")).size(), 1U);

  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  fs::create_symlink("loop", path("loop"));
  fs::create_symlink(write("models--a--b/blobs/12ab", "kept"), path("cached"));
  EXPECT_TRUE(mentions(save("pipe"), "is a pipe or a device"));
  EXPECT_TRUE(mentions(save("loop"), "symbolic links"));
  EXPECT_TRUE(mentions(save("."), "is a folder"));
  EXPECT_TRUE(mentions(save("no/file"), "create its folder"));
  EXPECT_TRUE(mentions(save("cached"), "Hugging Face cache"));
  EXPECT_EQ(contents("cached"), "kept");
  EXPECT_TRUE(mentions(refusal([&] { load_safetensors(path("pipe")); }), "is a pipe"));
}

TEST_F(Safetensors, ARefusedSaveLeavesTheOldFile) {
  write("a", "old");
  const auto save = [&](const io::TensorMap& tensors, const io::Metadata& metadata) {
    return refusal([&] { save_safetensors(tensors, path("a"), metadata); });
  };
  EXPECT_TRUE(mentions(save({{"__metadata__", ones({})}}, {}), "reserves"));
  EXPECT_TRUE(mentions(save({{"\xff", ones({})}}, {}), "UTF-8"));
  EXPECT_TRUE(mentions(save({}, {{"k", "\xc3"}}), "UTF-8"));
  EXPECT_TRUE(mentions(save({{"unset", Tensor()}}, {}), "\"unset\""));
  EXPECT_EQ(contents("a"), "old");
  EXPECT_EQ(listing(), Names{"a"});
}

TEST_F(Safetensors, AWriterTakesPiecesInAnyOrderAndOnlyCommitsAWholeFile) {
  const std::vector entries = {SafetensorsEntry::of("x", {kFloat32, {2, 2}}),
                               SafetensorsEntry{"y", "F4", {4}, 2}};
  SafetensorsWriter(path("dropped"), entries).append("x", ones({4}));
  EXPECT_EQ(listing(), Names{});

  SafetensorsWriter writer(path("a"), entries);
  writer.append("x", arange(3));
  writer.append("y", from_values<std::uint8_t>({0x12, 0x34}));
  EXPECT_TRUE(mentions(refusal([&] { writer.commit(); }), "still lacks 1 elements"));
  EXPECT_TRUE(mentions(refusal([&] { writer.append("x", ones({2})); }), "room for 1 more"));
  EXPECT_TRUE(mentions(refusal([&] { writer.append("x", ones({}, {kInt32})); }), "to()"));
  EXPECT_TRUE(mentions(refusal([&] { writer.append("z", ones({})); }), "no entry"));
  EXPECT_FALSE(fs::exists(path("a")));
  writer.append("x", full({}, 9));
  writer.commit();
  EXPECT_TRUE(contents("a").ends_with(bytes_of(Floats{0, 1, 2, 9}) + "\x12\x34"));
  EXPECT_TRUE(mentions(refusal([&] { writer.commit(); }), "has finished"));
  EXPECT_TRUE(mentions(refusal([&] {
                         SafetensorsWriter(path("b"), {entries[0], entries[0]});
                       }),
                       "listed twice"));
}

TEST_F(Safetensors, ReadChecksItsRangeAndNoticesAChangedFile) {
  save_safetensors({{"x", arange(8)}}, path("a"));
  const SafetensorsFile file(path("a"));
  const Tensor part = empty({3});
  file.read("x", 5, part);
  EXPECT_EQ(part.to_vector<float>(), (Floats{5, 6, 7}));
  EXPECT_ERROR(OutOfRange, "from element 6", file.read("x", 6, part));
  EXPECT_ERROR(OutOfRange, "from element -1", file.read("x", -1, part));
  EXPECT_ERROR(InvalidArgument, "contiguous", file.read("x", 0, part.flip({0})));
  EXPECT_ERROR(InvalidArgument, "float32", file.read("x", 0, part.reinterpret(kInt32)));

  fs::last_write_time(path("a"), fs::last_write_time(path("a")) + std::chrono::seconds(5));
  EXPECT_ERROR(Io, "changed while", file.read("x", 0, part));
  fs::resize_file(path("a"), 10);
  EXPECT_ERROR(Io, "shrank while", file.read("x", 0, part));
  EXPECT_ERROR(Io, "shrank while", file.tensor("x"));
}

TEST_F(Safetensors, EveryTruncationIsRefused) {
  const std::string whole = file_of_one_float("w", 1);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    const char* cause = size == 0 ? "is empty" : size < 8 ? "is not a safetensors" : "is truncated";
    EXPECT_TRUE(mentions(refusal_of(whole.substr(0, size)), cause)) << size;
  }
}

TEST_F(Safetensors, InconsistentHeadersAreRefusedWithTheirCause) {
  const std::string a = member("a", "F32", "1", 0, 4);
  const std::pair<std::string, const char*> cases[] = {
      {a, "4 bytes follow"},
      {a + ',' + member("b", "F32", "1", 2, 6), "overlapping"},
      {member("a", "F32", "1", 4, 8), "gap"},
      {a + ',' + member("a", "F32", "1", 4, 8), "twice"},
      {member("a", "F32", "3", 0, 8), "has 8 bytes, but F32[3] takes 12"},
      {member("a", "F4", "17", 0, 8), "68 bits"},
      {member("a", "F32", "2", 8, 0), "negative"},
      {member("a", "F32", "-2", 0, 8), "whole numbers"},
      {member("a", "F32", "2.0", 0, 8), "whole numbers"},
      {member("a", "F32", "[2]", 0, 8), "whole numbers"},
      {member("a", "F32", "18446744073709551615", 0, 8), "whole numbers"},
      {member("a", "F32", "4294967296,4294967296,0", 0, 0), "impossible shape"},
      {member("a", "NEW", "1", 0, INT64_MAX), "is truncated"},
      {R"("a":{"dtype":"F32","shape":[2]})", "needs a dtype"},
      {R"("a":{"dtype":"F32","shape":[2],"data_offsets":[0,8,8]})", "two whole numbers"},
      {R"("a":{"dtype":"F32","dtype":"I32"})", "has two"},
      {R"("a":{"dtype":7})", "must be a string"},
      {R"("a":[])", "not a JSON object"},
      {R"("__metadata__":{"step":100})", "is not a string"},
      {R"("__metadata__":{"k":"1","k":"2"})", "two values under \"k\""},
      {R"("__metadata__":{},"__metadata__":{})", "twice"},
      {a + ',', "JSON"},
      {a + "} x", "JSON"},
      {a + '}' + '\0', "NUL"},
      {member("\xff", "F32", "2", 0, 8), "UTF-8"},
  };
  for (const auto& [members, cause] : cases) {
    EXPECT_TRUE(mentions(refusal_of(safetensors_bytes('{' + members + '}', "12345678")), cause));
  }
}

TEST_F(Safetensors, FilesGivenByMistakeAreNamed) {
  using namespace std::string_literals;
  const std::pair<std::string, const char*> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 9\n", "git lfs pull"},
      {"\xef\xbb\xbf\n<!doctype html><html>", "web page"},
      {"GGUF\3\0\0\0\x7b\0\0\0\0\0\0\0"s, "GGUF"},
      {"PK\3\4\0\0\0\0\0\0 archive/data.pkl"s, "pickled checkpoints"},
      {"\x80\2\x8a\nl\xfc\x9c rest", "pickle"},
      {"\x1f\x8b\x08 gzipped", "gzip"},
      {std::string(100, '\0'), "unfinished"},
      {npy_bytes("{}", ""), "a .npy file"},
      {"Entry not found", "\"Entry not found\""},
      {R"({"model_type": "bert"})", "no \"weight_map\""},
      {R"({"error":"Invalid username or password."})", "Invalid username"},
  };
  for (const auto& [bytes, name] : cases) EXPECT_TRUE(mentions(refusal_of(bytes), name));
}

TEST_F(Safetensors, AHeaderLengthThatLooksLikeASignatureIsStillALength) {
  for (const std::size_t length : {0x7bU, 0x3cU, 0x280U, 0x7b20U}) {
    std::string json = "{}";
    json.resize(length, ' ');
    EXPECT_TRUE(load_safetensors(write("a", safetensors_bytes(json))).empty());
  }
}

TEST_F(Safetensors, LimitsAreStated) {
  EXPECT_TRUE(mentions(refusal_of(bytes_of<std::uint64_t>({100'000'001}) + "{\""), "100000000"));
  EXPECT_TRUE(mentions(refusal_of(bytes_of<std::uint64_t>({UINT64_MAX}) + "{\""), "100000000"));
  EXPECT_TRUE(
      mentions(refusal_of(safetensors_bytes("{\"\":" + std::string(99, '['))), "64 levels"));
  EXPECT_TRUE(mentions(refusal_of(safetensors_bytes("{\"\"" + std::string(1'000'001, ','))),
                       "1000000 tensors"));
  const std::string million = "{" + std::string(999'999, ',');
  EXPECT_TRUE(mentions(refusal_of(safetensors_bytes(million + ",}")), "1000000 tensors"));
  EXPECT_TRUE(mentions(refusal_of(safetensors_bytes(million + ",\"__metadata__\"}")), "valid"));
  const std::string sixteen = "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1";
  const auto with_shape = [&](const std::string& shape) {
    return safetensors_bytes('{' + member("a", "U8", shape, 0, 1) + '}', "x");
  };
  EXPECT_EQ(load_safetensors(write("a", with_shape(sixteen))).at("a").dim(), 16);
  EXPECT_TRUE(mentions(refusal_of(with_shape(sixteen + ",1")), "16 axes"));
}

}  // namespace
}  // namespace plait::test
