#include <plait/factories.h>
#include <plait/io/safetensors.h>
#include <plait/models/convert.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/core/io/scratch_files.h"
#include "tests/support/expect_error.h"

namespace plait::test {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

constexpr const char* kLinear = "model.layers.0.mlp.weight";

class ConvertFolder : public testing::Test, protected ScratchFiles {
 protected:
  ConvertFolder() { save("in"); }

  /// Three tensors of 64 bytes.
  void save(const std::string& folder) const {
    write(folder + "/config.json", R"({"model_type": "llama", "torch_dtype": "float32"})");
    write(folder + "/tokenizer.json", "words");
    io::save_safetensors({{"model.embed.weight", ones({4, 4})},
                          {kLinear, full({4, 4}, 3.0)},
                          {"model.layers.10.mlp.weight", ones({4, 4})}},
                         path(folder + "/model.safetensors"));
  }

  models::ConvertedFolder convert(const std::string& from, const std::string& to,
                                  const io::ConvertOptions& options = {}) const {
    return models::convert_folder(path(from), path(to), options);
  }

  static io::ConvertOptions scaled(std::vector<std::string> keep = {}) {
    return {kFloat8_e4m3fn, Granularity::per_channel(0), std::move(keep)};
  }

  /// All that lies below, with a folder as an empty file.
  Files tree(const std::string& folder = "") const {
    Files files;
    for (const auto& entry : fs::recursive_directory_iterator(path(folder))) {
      files[entry.path().lexically_relative(path(folder))] =
          entry.is_regular_file() ? contents(entry.path()) : "";
    }
    return files;
  }

  Names names(const std::string& folder) const {
    Names found;
    for (const auto& [name, bytes] : tree(folder)) found.insert(name);
    return found;
  }
};

TEST_F(ConvertFolder, CopiesAllButOtherWeightsAndHiddenFolders) {
  for (const char* name : {"pytorch_model.bin", "onnx/model.onnx", ".git/HEAD", ".gitattributes",
                           "sparse_linear.pt", "1_Pooling/config.json"}) {
    write(std::string("in/") + name, name);
  }
  write("in/model-00001-of-00009.safetensors", "stale");
  save("in/checkpoint-5");
  fs::rename(path("in/tokenizer.json"), path("blob"));
  fs::create_symlink("../blob", path("in/tokenizer.json"));
  EXPECT_EQ(convert("in/", "out/").left_out,
            (std::vector<fs::path>{".git", "checkpoint-5", "onnx", "pytorch_model.bin"}));
  EXPECT_EQ(names("out"),
            (Names{".gitattributes", "1_Pooling", "1_Pooling/config.json", "config.json",
                   "model.safetensors", "sparse_linear.pt", "tokenizer.json"}));
  for (const auto& [name, bytes] : tree("out")) {
    EXPECT_EQ(bytes, name == "1_Pooling" ? "" : contents("in/" + name));
    EXPECT_FALSE(fs::is_symlink(path("out/" + name)));
  }
}

TEST_F(ConvertFolder, ChangesOnlyTheDtypesOfTheConfig) {
  write("in/config.json",
        "\xef\xbb\xbf"
        R"({"model_type":"x", "a\"}":[Infinity, 1e-05, 100000000000000000000], "id2label":
        {"dtype": "float"}, "text_config": {"dtype": "float32", "cache_config": {"dtype": "int8"}}})");
  convert("in", "out", {.dtype = kFloat16});
  EXPECT_EQ(contents("out/config.json"), R"({
  "model_type": "x",
  "a\"}": [Infinity, 1e-05, 100000000000000000000],
  "id2label": {"dtype": "float"},
  "text_config": {
    "dtype": "float16",
    "cache_config": {
      "dtype": "int8"
    }
  },
  "dtype": "float16"
}
)");
}

TEST_F(ConvertFolder, ScalesOnlyLinearLayersAndNamesThoseThatAreKept) {
  const auto converted = convert("in", "out", scaled({kLinear})).report.converted;
  ASSERT_EQ(converted.size(), 1U);
  EXPECT_EQ(converted[0].name, "model.layers.10.mlp.weight");
  EXPECT_TRUE(mentions(contents("out/config.json"), R"("re:.*layers\\.0\\.mlp$")"));
  convert("out", "out", {.dtype = kFloat32});
  EXPECT_FALSE(mentions(contents("out/config.json"), "quantization_config"));
  EXPECT_EQ(contents("out/model.safetensors"), contents("in/model.safetensors"));
}

TEST_F(ConvertFolder, RefusesCodesThatNoConfigWouldDescribe) {
  convert("in", "fp8", scaled());
  EXPECT_ERROR(Unsupported, "cannot stay",
               convert("fp8", "out", {.dtype = kBFloat16, .keep = {kLinear}}));
  EXPECT_ERROR(Unsupported, "need their scales", convert("fp8", "out", {.dtype = kFloat8_e5m2}));
  EXPECT_ERROR(Unsupported, "only to float8_e4m3fn",
               convert("in", "out", {kFloat8_e5m2, Granularity::per_tensor()}));
  const fs::path weights = path("fp8/model.safetensors");
  const io::TensorMap codes = io::load_safetensors(weights);
  io::save_safetensors({{kLinear, codes.at(kLinear)}}, weights);
  EXPECT_ERROR(Unsupported, "missing or in doubt", convert("fp8", "out", {.dtype = kBFloat16}));
  io::save_safetensors(codes, weights);
  write("fp8/config.json", contents("in/config.json"));
  EXPECT_ERROR(Unsupported, "misreads", convert("fp8", "out"));
  write("in/config.json", R"({"quantization_config": {"quant_method": "awq"}})");
  EXPECT_ERROR(Unsupported, "awq", convert("in", "out", {.dtype = kBFloat16}));
  EXPECT_EQ(listing(), (Names{"fp8", "in"}));
  EXPECT_EQ(convert("in", "out", {.max_shard_size = 64}).report.tensors, 3);
}

TEST_F(ConvertFolder, ReshardingLeavesNoStaleFileAndKeepsTheRest) {
  write("in/.git/HEAD", "main");
  const Files before = tree("in");
  convert("in", "in", {.max_shard_size = 1});
  convert("in", "in/.", {.max_shard_size = 128});
  EXPECT_EQ(names("in"),
            (Names{".git", ".git/HEAD", "config.json", "tokenizer.json",
                   "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                   "model.safetensors.index.json"}));
  convert("in", "in", {.max_shard_size = 192});
  EXPECT_EQ(tree("in"), before);
}

TEST_F(ConvertFolder, AnOutputWithinTheInputIsNoPartOfIt) {
  const Names expected = names("in");
  for (const char* output : {"in/a", "in/a", "in/b"}) {
    convert("in", output);
    EXPECT_EQ(names(output), expected);
  }
}

TEST_F(ConvertFolder, ReplacesAModelButNothingElse) {
  convert("in", "out", {.max_shard_size = 1});
  write("out/notes.txt", "mine");
  fs::permissions(path("out/tokenizer.json"), fs::perms(0600));
  convert("in", "out");
  EXPECT_EQ(names("out"),
            (Names{"config.json", "model.safetensors", "notes.txt", "tokenizer.json"}));
  EXPECT_EQ(fs::status(path("out/tokenizer.json")).permissions(), fs::perms(0600));

  write("out/chat_template.jinja", "another model's");
  write("project/config.json", "mine");
  save("models--a--b/snapshots/1");
  write("models--a--b/blobs/1", "");
  const Files before = tree();
  EXPECT_ERROR(Io, "chat_template.jinja", convert("in", "out"));
  EXPECT_ERROR(Io, "would be lost", convert("in", "project"));
  EXPECT_ERROR(Io, "not a folder", convert("in", "out/notes.txt"));
  EXPECT_ERROR(Io, "folder above", convert("in", "no/such"));
  EXPECT_ERROR(Io, "cache", convert("in", "models--a--b/snapshots/1"));
  EXPECT_ERROR(Io, "no model.safetensors", convert("project", "new"));
  EXPECT_ERROR(InvalidArgument, "matches no tensor", convert("in", "new", {.keep = {"x"}}));
  EXPECT_EQ(tree(), before);
}

TEST_F(ConvertFolder, AStepsWeightsAreConvertedButAreNotTheModels) {
  write("in/modules.json", "[]");
  write("in/2_Dense/config.json", "{}");
  write("in/2_Dense/model.safetensors", file_of_one_float("w", 1));
  EXPECT_EQ(convert("in", "out", {.dtype = kFloat16}).report.converted.back().name, "2_Dense/w");
  EXPECT_EQ(contents("out/2_Dense/config.json"), "{}");
  fs::rename(path("in/model.safetensors"), path("in/pytorch_model.bin"));
  EXPECT_ERROR(Io, "no model.safetensors", convert("in", "new"));
}

TEST_F(ConvertFolder, NamesALinkThatDanglesOrLoops) {
  fs::create_symlink("../blobs/1", path("in/vocab.json"));
  EXPECT_ERROR(Io, "cp -rL", convert("in", "out"));
  fs::remove(path("in/vocab.json"));
  fs::create_directory(path("in/a"));
  fs::create_symlink(".", path("in/a/a"));
  EXPECT_ERROR(Unsupported, "folders deep", convert("in", "out"));
}

TEST_F(ConvertFolder, CancellingAtAnyStepChangesNothing) {
  save("old");
  const Files before = tree();
  for (const char* output : {"new", "old", "in"}) {
    for (int stop = 0; stop < 4; ++stop) {
      io::ConvertOptions options = scaled();
      options.progress = [left = stop](const io::ConvertProgress&) mutable {
        if (left-- == 0) throw std::range_error("stop");
      };
      EXPECT_THROW(convert("in", output, options), std::range_error);
      EXPECT_EQ(tree(), before);
    }
  }
}

TEST_F(ConvertFolder, AKillLeavesOnlyAHiddenFolderWhichTheNextRunRemoves) {
  const pid_t child = fork();
  if (child == 0) {
    convert("in", "out", {.progress = [](const io::ConvertProgress&) { std::raise(SIGKILL); }});
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  EXPECT_EQ(listing(), (Names{".out.plait-new", "in"}));
  convert("in", "out");
  EXPECT_EQ(listing(), (Names{"in", "out"}));
}

TEST_F(ConvertFolder, TheNextRunFinishesAMoveThatWasCutShort) {
  convert("in", "expected", {.dtype = kBFloat16, .max_shard_size = 64});
  convert("in", "in/.plait-whole", {.dtype = kBFloat16, .max_shard_size = 64});
  fs::remove(path("in/config.json"));
  EXPECT_ERROR(Io, "did not end", convert("in", "out"));
  convert("in", "in");
  EXPECT_EQ(tree("in"), tree("expected"));
}

TEST_F(ConvertFolder, OneConversionAtATimeWritesAFolder) {
  for (const char* kind : {"new", "existing"}) {
    SCOPED_TRACE(kind);
    const auto compete = [&](const io::ConvertProgress&) {
      EXPECT_ERROR(Io, "another conversion", convert("in", "out"));
    };
    convert("in", "out", {.progress = compete});
    EXPECT_EQ(tree("out"), tree("in"));
  }
}

}  // namespace
}  // namespace plait::test
