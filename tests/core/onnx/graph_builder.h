#pragma once

// ONNX files made field by field, without the code under test.

#include <plait/plait.h>

#include <algorithm>
#include <bit>
#include <string>
#include <vector>

namespace plait::test {

inline std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

inline std::string number_field(int tag, std::int64_t number) {
  return varint(tag << 3) + varint(number);
}

inline std::string bytes_field(int tag, const std::string& bytes) {
  return varint(tag << 3 | 2) + varint(bytes.size()) + bytes;
}

inline std::int64_t onnx_type(ScalarType dtype) {
  constexpr ScalarType kInOrder[] = {kFloat32, kUInt8, kInt8, kUInt16,  kInt16,  kInt32,
                                     kInt64,   kBits8, kBool, kFloat16, kFloat64};
  return std::ranges::find(kInOrder, dtype) - kInOrder + 1;
}

/// Without its elements.
inline std::string tensor_header(const std::string& name, const TensorSpec& spec) {
  std::string bytes = bytes_field(8, name) + number_field(2, onnx_type(spec.dtype));
  for (const std::int64_t size : spec.sizes) bytes += number_field(1, size);
  return bytes;
}

struct GraphBuilder;

struct Attribute {
  Attribute(const char* name, int value) : Attribute(name, number_field(3, value), 2) {}
  Attribute(const char* name, double value)
      : Attribute(
            name,
            bytes_field(
                7, std::string(std::bit_cast<std::array<char, 4>>(static_cast<float>(value)).data(),
                               4)),
            6) {}
  Attribute(const char* name, const char* text) : Attribute(name, bytes_field(4, text), 3) {}
  Attribute(const char* name, const Dims& values) : Attribute(name, "", 7) {
    for (const std::int64_t value : values) bytes += number_field(8, value);
  }
  Attribute(const char* name, const GraphBuilder& graph);
  Attribute(const char* name, const std::string& fields, int kind)
      : bytes(bytes_field(1, name) + fields + number_field(20, kind)) {}

  std::string bytes;
};

/// Names are given in one text, with commas between them.
inline std::string name_fields(int tag, const std::string& names) {
  std::string bytes;
  for (std::size_t first = 0; !names.empty() && first <= names.size();) {
    const std::size_t end = std::min(names.find(',', first), names.size());
    bytes += bytes_field(tag, names.substr(first, end - first));
    first = end + 1;
  }
  return bytes;
}

/// `op` has its domain in front, if it has one.
inline std::string node_bytes(const std::string& outputs, const std::string& op,
                              const std::string& inputs,
                              const std::vector<Attribute>& attributes = {}) {
  const std::size_t dot = op.rfind('.');
  std::string bytes =
      name_fields(1, inputs) + name_fields(2, outputs) + bytes_field(4, op.substr(dot + 1));
  if (dot != std::string::npos) bytes += bytes_field(7, op.substr(0, dot));
  for (const Attribute& attribute : attributes) bytes += bytes_field(5, attribute.bytes);
  return bytes;
}

struct GraphBuilder {
  /// Of any dtype and shape.
  GraphBuilder& input(const std::string& name) { return field(11, bytes_field(1, name)); }

  /// A size of -1 is the free one called "n".
  GraphBuilder& input(const std::string& name, const TensorSpec& spec) {
    std::string shape;
    for (const std::int64_t size : spec.sizes)
      shape += bytes_field(1, size < 0 ? bytes_field(2, "n") : number_field(1, size));
    const std::string type = number_field(1, onnx_type(spec.dtype)) + bytes_field(2, shape);
    return field(11, bytes_field(1, name) + bytes_field(2, bytes_field(1, type)));
  }

  GraphBuilder& constant(const std::string& name, const Tensor& value) {
    const Tensor dense = value.cpu().contiguous();
    const auto* const data = static_cast<const char*>(dense.data_ptr());
    return field(5,
                 tensor_header(name, dense.spec()) + bytes_field(9, {data, data + dense.nbytes()}));
  }

  GraphBuilder& external(const std::string& name, const TensorSpec& spec,
                         const std::string& location, std::int64_t offset = 0) {
    const auto entry = [](const char* key, const std::string& value) {
      return bytes_field(13, bytes_field(1, key) + bytes_field(2, value));
    };
    return field(5, tensor_header(name, spec) + entry("location", location) +
                        entry("offset", std::to_string(offset)) + number_field(14, 1));
  }

  GraphBuilder& node(const std::string& outputs, const std::string& op, const std::string& inputs,
                     const std::vector<Attribute>& attributes = {}) {
    return field(1, node_bytes(outputs, op, inputs, attributes));
  }

  GraphBuilder& output(const std::string& name) { return field(12, bytes_field(1, name)); }

  GraphBuilder& field(int tag, const std::string& message) {
    bytes += bytes_field(tag, message);
    return *this;
  }

  /// `local.NAME`, from x to y.
  GraphBuilder& function(const std::string& name, const std::vector<std::string>& nodes) {
    std::string message =
        bytes_field(1, name) + bytes_field(10, "local") + bytes_field(4, "x") + bytes_field(5, "y");
    for (const std::string& node : nodes) message += bytes_field(7, node);
    functions += bytes_field(25, message);
    return *this;
  }

  std::string file(int opset = 21) const {
    return number_field(1, 10) + bytes_field(7, bytes) + functions +
           bytes_field(8, bytes_field(1, "com.microsoft") + number_field(2, 1)) +
           bytes_field(8, number_field(2, opset));
  }

  std::string bytes = {}, functions = {};
};

inline Attribute::Attribute(const char* name, const GraphBuilder& graph)
    : Attribute(name, bytes_field(6, graph.bytes), 5) {}

}  // namespace plait::test
