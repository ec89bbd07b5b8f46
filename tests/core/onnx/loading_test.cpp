#include <plait/message.h>

#include "tests/core/io/scratch_files.h"
#include "tests/core/onnx/graph_test.h"

namespace plait::test {
namespace {

namespace fs = std::filesystem;

class OnnxLoading : public testing::Test, protected ScratchFiles {
 protected:
  onnx::Model load(const std::string& file) { return onnx::Model::load(write("m.onnx", file)); }

  static std::string with_data_in(const std::string& location, std::int64_t offset = 0) {
    return GraphBuilder().external("w", {kFloat32, 2}, location, offset).output("w").file();
  }
};

TEST_F(OnnxLoading, NamesAllThatIsUnsupportedAtOnce) {
  GraphBuilder graph;
  graph.input("x")
      .node("a", "ai.onnx.ml.Binarizer", "x")
      .node("b", "StringSplit", "a")
      .node("c", "Relu", "b", {{"slope", 1}});
  graph.node("d", "plait.Norm", "c").node("y", "Cast", "d", {{"to", 8}}).output("y");
  EXPECT_ERROR(Unsupported,
               "m.onnx\" needs what is not supported: Relu with the attribute slope, StringSplit, "
               "ai.onnx.ml.Binarizer, plait.Norm, the dtype string",
               load(graph.file()));
  EXPECT_EQ(onnx::inspect(path("m.onnx")).unsupported.size(), 5U);
  EXPECT_ERROR(Unsupported, "opset 99",
               load(GraphBuilder().input("x").node("y", "Relu", "x").output("y").file(99)));
}

TEST_F(OnnxLoading, AFileCutAnywhereIsRefused) {
  const std::string file =
      GraphBuilder().input("x").constant("w", ones(3)).node("y", "Add", "x,w").output("y").file();
  for (std::size_t size = 0; size < file.size(); ++size)
    EXPECT_ERROR(Parse, "m.onnx\" is ", load(file.substr(0, size))) << size;
}

TEST_F(OnnxLoading, SaysWhatAFileIsInstead) {
  EXPECT_ERROR(Parse, "Git LFS pointer", load("version https://git-lfs.github.com/spec/v1\n"));
  EXPECT_ERROR(Io, "is a folder; name the .onnx file", onnx::Model::load(path("")));
  EXPECT_ERROR(Io, "none.onnx\" cannot be opened", onnx::Model::load(path("none.onnx")));
}

TEST_F(OnnxLoading, NodesMayComeInAnyOrderButNotInACycle) {
  GraphBuilder graph;
  graph.input("x").node("y", "Neg", "a").output("y");
  EXPECT_ERROR(Parse, "nothing gives the value \"a\"", load(graph.file()));
  EXPECT_VALUES(
      load(GraphBuilder(graph).node("a", "Abs", "x").file()).run({{"x", floats({-2})}})[0], {-2});
  EXPECT_ERROR(Parse, "lies on a cycle", load(GraphBuilder(graph).node("a", "Add", "x,y").file()));
  EXPECT_ERROR(Parse, "\"y\" is given twice",
               load(GraphBuilder(graph).node("y", "Abs", "x").file()));
}

TEST_F(OnnxLoading, ATensorMustHaveItsElements) {
  const auto with = [](const Dims& sizes, const std::string& fields) {
    return GraphBuilder().field(5, tensor_header("w", {kInt16, sizes}) + fields).output("w").file();
  };
  EXPECT_VALUES(load(with(2, number_field(5, -3) + bytes_field(5, varint(4)))).run({})[0], {-3, 4});
  EXPECT_ERROR(Parse, "\"w\" is i16[1000000000000] but has 2 bytes",
               load(with(1'000'000'000'000, bytes_field(9, "ab"))));
  EXPECT_ERROR(Parse, "impossible sizes", load(with({INT64_MAX, 4}, "")));
}

TEST_F(OnnxLoading, FunctionsTakeAttributesAndCannotExpandWithoutEnd) {
  GraphBuilder graph;
  graph.function("f0",
                 {node_bytes("y", "LeakyRelu", "x", {{"alpha", bytes_field(21, "slope"), 0}})});
  graph.input("x").output("y");
  EXPECT_VALUES(load(GraphBuilder(graph).node("y", "local.f0", "x", {{"slope", 0.5}}).file())
                    .run({{"x", floats({-2})}})[0],
                {-1});
  graph.function("again", {node_bytes("y", "local.again", "x")});
  EXPECT_ERROR(Unsupported, "more than 32 deep",
               load(GraphBuilder(graph).node("y", "local.again", "x").file()));
  graph.function("big", {node_bytes("y", "Neg", "x") + bytes_field(6, std::string(1 << 20, 'd'))});
  for (int i = 0; i < 300; ++i) graph.node(i == 0 ? "y" : std::to_string(i), "local.big", "x");
  EXPECT_ERROR(Unsupported, "expand to more than 256 MiB", load(graph.file()));
  graph.functions =
      bytes_field(25, bytes_field(1, "big") + bytes_field(10, "local") +
                          name_fields(4, "x," + std::string(1 << 20, 'n')) + bytes_field(5, "x"));
  EXPECT_ERROR(Unsupported, "expand to more than 256 MiB", load(graph.file()));
}

TEST_F(OnnxLoading, FoldingCannotSwellAModel) {
  GraphBuilder graph;
  graph.constant("shape", longs({1 << 20, 1 << 20}))
      .node("all", "ConstantOfShape", "shape")
      .node("y", "Exp", "all")
      .output("y");
  EXPECT_EQ(load(graph.file()).outputs()[0].name, "y");
}

TEST_F(OnnxLoading, NeitherCanPackingOrScalingWeights) {
  GraphBuilder graph;
  graph.input("x")
      .constant("shape", longs({1 << 14, 1 << 14, 1}))
      .node("w", "ConstantOfShape", "shape");
  graph.constant("s", ones({1 << 14, 1}))
      .node("c", "Conv", "x,w")
      .node("y", "Mul", "c,s")
      .output("y");
  const std::size_t before = cpu_allocator()->stats().allocated_bytes;
  const onnx::Model model = load(graph.file());
  EXPECT_LT(cpu_allocator()->stats().allocated_bytes, before + (64 << 20));
}

TEST_F(OnnxLoading, ExternalDataLiesInTheModelsFolder) {
  write("m/data/w.bin", '?' + bytes_of<float>({1, 2}));
  const fs::path secret = write("secret", bytes_of<float>({3, 4}));
  fs::create_symlink(secret, path("m/link"));
  const auto load_with = [&](const std::string& location, std::int64_t offset = 0) {
    return onnx::Model::load(write("m/m.onnx", with_data_in(location, offset)));
  };
  EXPECT_VALUES(load_with("./data/w.bin", 1).run({})[0], {1, 2});
  EXPECT_ERROR(Parse, "w.bin\" is truncated", load_with("data/w.bin", 2));
  EXPECT_ERROR(Io, "none\" cannot be opened", load_with("none"));
  for (const std::string outside : {"../secret", "data/../../secret", "link", secret.c_str()}) {
    EXPECT_ERROR(InvalidArgument, "outside its folder", load_with(outside));
  }
  EXPECT_ERROR(InvalidArgument, "load it from its path", load_bytes(with_data_in("w.bin")));
}

TEST_F(OnnxLoading, MissingExternalDataIsNotBlamedOnANode) {
  GraphBuilder graph;
  graph.input("x").external("w", {kFloat32, {2, 2}}, "none").node("y", "MatMul", "x,w").output("y");
  try {
    load(graph.file());
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with("load: " + quote(path("none").string())))
        << error.what();
  }
}

TEST_F(OnnxLoading, TheLinksOfAHubsCacheWork) {
  write("blobs/1", with_data_in("m.onnx_data"));
  write("blobs/2", bytes_of<float>({1, 2}));
  fs::create_directories(path("snapshots/main"));
  fs::create_symlink("../../blobs/1", path("snapshots/main/m.onnx"));
  fs::create_symlink("../../blobs/2", path("snapshots/main/m.onnx_data"));
  EXPECT_VALUES(onnx::Model::load(path("snapshots/main/m.onnx")).run({})[0], {1, 2});
}

TEST_F(OnnxLoading, FourBitWeightsAreOnlyDequantized) {
  GraphBuilder graph;
  graph
      .field(5, bytes_field(8, "w") + number_field(2, 22) + number_field(1, 3) +
                    bytes_field(9, "\x8f\x07"))
      .constant("s", full({}, 2))
      .output("y");
  EXPECT_VALUES(load(GraphBuilder(graph).node("y", "DequantizeLinear", "w,s").file()).run({})[0],
                {-2, -16, 14});
  EXPECT_ERROR(Unsupported, "Neg of 4-bit integers", load(graph.node("y", "Neg", "w").file()));
}

}  // namespace
}  // namespace plait::test
