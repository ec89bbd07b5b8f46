#pragma once

// ONNX's messages, read one level at a time. Their text and their nested messages are views of the
// file.

#include <plait/onnx/model.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace plait::onnx {

using Bytes = std::string_view;
using Ints = std::vector<std::int64_t>;
using Pairs = std::vector<std::pair<std::string_view, std::string_view>>;
/// The version of each domain.
using Opsets = std::map<std::string_view, std::int64_t>;

struct ModelProto {
  std::string_view producer;
  std::optional<Bytes> graph;
  Opsets opsets;
  Pairs metadata;
  std::vector<Bytes> functions;
};

struct GraphProto {
  std::vector<Bytes> nodes, initializers, inputs, outputs;
  bool has_sparse_initializers = false;
};

struct FunctionProto {
  std::string_view name, domain, overload;
  std::vector<std::string_view> inputs, outputs;
  std::vector<Bytes> nodes, defaults;
  Opsets opsets;
  Bytes whole;
};

struct NodeProto {
  std::string_view name, op, domain, overload;
  std::vector<std::string_view> inputs, outputs;
  std::vector<Bytes> attributes;
};

/// A single value is a list of one.
struct AttributeProto {
  std::string_view name, reference;
  Ints ints;
  std::vector<float> floats;
  std::vector<std::string_view> strings;
  std::optional<Bytes> tensor, graph;
};

struct ValueProto {
  ValueInfo info;
  /// 0 if it is not given.
  std::int64_t type = 0;
  bool is_tensor = true;
};

struct TensorProto {
  std::string_view name;
  std::int64_t type = 0;
  Ints dims;
  /// The bytes of the elements, if they are in the message as one run.
  std::optional<Bytes> raw;
  bool is_external = false;
  Pairs external;
  Bytes whole;
};

/// The most entries in any list but a tensor's elements.
inline constexpr std::size_t kMostEntries = 1 << 20;

// Each throws `ErrorCode::Parse` for damage. The default domain is always the empty one.

ModelProto read_model(Bytes bytes);
GraphProto read_graph(Bytes bytes);
FunctionProto read_function(Bytes bytes);
NodeProto read_node(Bytes bytes);
AttributeProto read_attribute(Bytes bytes);
ValueProto read_value(Bytes bytes);
TensorProto read_tensor(Bytes bytes);

/// The low `width` bytes of each element that a tensor lists in its typed fields.
std::string listed_elements(const TensorProto& tensor, std::size_t width);

/// For a number of ONNX's `DataType`. Empty if plait has no such dtype.
std::optional<ScalarType> dtype_of(std::int64_t type);
/// In lower case.
std::string type_name(std::int64_t type);

}  // namespace plait::onnx
