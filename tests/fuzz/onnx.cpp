// ONNX files: any bytes, or a few nodes of any operators over small tensors.

#include <plait/onnx.h>

#include "tests/core/onnx/graph_builder.h"
#include "tests/fuzz/target.h"

namespace plait::test::fuzz {
namespace {

enum Mode : char { kWholeFile, kNodes };

/// A graph may ask for any amount of time and memory.
class Limits : public Cancellation {
 public:
  Limits() { cpu_allocator()->set_limit(cpu_allocator()->stats().allocated_bytes + (16 << 20)); }
  ~Limits() override { cpu_allocator()->set_limit(CachingAllocator::kNoLimit); }

  bool is_requested() override { return ++asked_ > 1000; }

 private:
  int asked_ = 0;
};

/// Empty if it is refused.
std::optional<onnx::Outputs> outputs_of(const std::string& file, bool optimize) {
  Limits limits;
  const Context context = {.cancellation = &limits};
  std::optional<onnx::Outputs> outputs;
  succeeds([&] {
    const auto model =
        onnx::Model::load(std::as_bytes(std::span(file)), {.optimize = optimize}, context);
    std::vector<onnx::NamedTensor> inputs;
    for (const onnx::ValueInfo& info : model.inputs()) {
      Dims sizes;
      for (const onnx::Extent& extent : info.shape.value_or(std::vector<onnx::Extent>()))
        sizes.push_back(extent.size.value_or(2));
      inputs.emplace_back(info.name, ones(sizes, {.dtype = info.dtype}));
    }
    outputs = model.run(inputs, {context, 0});
  });
  return outputs;
}

void check(const std::string& file) {
  const std::optional<onnx::Outputs> plain = outputs_of(file, false);
  const std::optional<onnx::Outputs> fused = outputs_of(file, true);
  for (std::size_t i = 0; plain && fused && i < plain->size(); ++i) {
    require((*plain)[i].sizes() == (*fused)[i].sizes(),
            "optimizing keeps the sizes of the outputs");
  }
}

Dims some_numbers(Choices& choices, std::int64_t most, bool is_wild) {
  Dims numbers;
  for (std::int64_t count = choices.between(0, most); count > 0; --count) {
    numbers.push_back(is_wild ? choices.mostly(-2, 4) : choices.between(0, 3));
  }
  return numbers;
}

std::string graph_of(Choices& choices) {
  static const std::vector<std::string> operators = onnx::supported_operators();
  constexpr std::array kDtypes = {kFloat32, kFloat32, kInt64, kUInt8, kBool, kFloat16};
  constexpr std::array kAttributes = {"axis",       "axes",         "kernel_shape", "strides",
                                      "pads",       "dilations",    "group",        "perm",
                                      "to",         "blocksize",    "block_size",   "size",
                                      "num_groups", "output_shape", "ceil_mode",    "transB"};
  GraphBuilder graph;
  std::int64_t values = 0;
  for (; values < 5; ++values) {
    const std::string name = std::to_string(values);
    if (choices.one_in(3)) {
      const Dims list = some_numbers(choices, 4, true);
      const Tensor numbers = from_values(std::span(list.data(), list.size()));
      graph.constant(name, list.size() == 1 && choices.one_in(2) ? numbers[0] : numbers);
      continue;
    }
    const TensorSpec spec = {choices.among(kDtypes), some_numbers(choices, 4, false)};
    choices.one_in(2) ? graph.input(name, spec)
                      : graph.constant(name, ones(spec.sizes, {.dtype = spec.dtype}));
  }
  for (std::int64_t nodes = choices.between(1, 2); nodes > 0; --nodes, ++values) {
    std::string inputs = std::to_string(choices.between(0, values - 1));
    for (std::int64_t more = choices.between(0, choices.one_in(4) ? 7 : 2); more > 0; --more) {
      inputs += ',' + (choices.one_in(8) ? "" : std::to_string(choices.between(0, values - 1)));
    }
    std::vector<Attribute> attributes;
    while (choices.one_in(3))
      attributes.emplace_back(choices.among(kAttributes), some_numbers(choices, 2, true));
    graph.node(std::to_string(values), choices.among(operators), inputs, attributes);
  }
  return graph.output(std::to_string(values - 1)).file(static_cast<int>(choices.between(10, 29)));
}

void run(Choices& choices) {
  check(choices.between(kWholeFile, kNodes) == kWholeFile ? std::string(choices.rest())
                                                          : graph_of(choices));
}

std::vector<std::string> seeds() {
  GraphBuilder image;
  image.input("x", {kFloat32, {1, 2, 4}})
      .constant("w", ones({2, 2, 3}))
      .node("c", "Conv", "x,w", {{"pads", Dims(1, 1)}});
  image.node("t", "ConvTranspose", "c,w", {{"strides", 2}})
      .node("y", "MaxPool", "t", {{"kernel_shape", 2}})
      .output("y");
  GraphBuilder loop;
  loop.function("f", {node_bytes("y", "Einsum", "x,x", {{"equation", "ij,kj"}})})
      .input("x", {kFloat32, {-1, 2}});
  const GraphBuilder body = GraphBuilder()
                                .input("i")
                                .input("go")
                                .input("v")
                                .node("u", "local.f", "v")
                                .output("go")
                                .output("u");
  loop.constant("n", full({}, 2, {.dtype = kInt64}))
      .node("y", "Loop", "n,,x", {{"body", body}})
      .output("y");
  std::vector<std::string> seeds = {char{kWholeFile} + image.file(),
                                    char{kWholeFile} + loop.file()};
  for (const std::string& decisions : noise_seeds()) seeds.push_back(char{kNodes} + decisions);
  return seeds;
}

}  // namespace

const Target kOnnx = {"onnx", run, seeds};

}  // namespace plait::test::fuzz
