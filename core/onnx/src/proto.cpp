// The numbers of the fields are those of onnx.proto.

#include "proto.h"

#include <protozero/pbf_reader.hpp>

#include <bit>
#include <cstring>
#include <functional>

#include "refusal.h"

namespace plait::onnx {
namespace {

using protozero::pbf_wire_type;

struct Field {
  std::uint32_t tag = 0;
  pbf_wire_type wire = pbf_wire_type::varint;
  std::uint64_t bits = 0;
  Bytes payload = {};

  void expect(pbf_wire_type wanted) const {
    if (wire != wanted) damaged("field ", tag, " of a message has the wrong type");
  }
  Bytes bytes() const {
    expect(pbf_wire_type::length_delimited);
    return payload;
  }
  std::int64_t integer() const {
    expect(pbf_wire_type::varint);
    return static_cast<std::int64_t>(bits);
  }
  std::string_view domain() const { return bytes() == "ai.onnx" ? "" : bytes(); }

  /// For a repeated number, packed or not.
  void for_each_number(pbf_wire_type kind, const std::function<void(std::uint64_t)>& visit) const {
    if (wire == kind) return visit(bits);
    const char* at = bytes().data();
    const char* const end = at + payload.size();
    const std::ptrdiff_t width = kind == pbf_wire_type::fixed32 ? 4 : 8;
    while (at != end) {
      std::uint64_t number = 0;
      if (kind == pbf_wire_type::varint) {
        number = protozero::decode_varint(&at, end);
      } else {
        if (end - at < width) damaged("a list ends inside a number");
        std::memcpy(&number, std::exchange(at, at + width), width);
      }
      visit(number);
    }
  }
};

void for_each_field(Bytes message, const std::function<void(const Field&)>& visit) try {
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
    Field field = {reader.tag(), reader.wire_type()};
    if (field.wire == pbf_wire_type::length_delimited) {
      const protozero::data_view view = reader.get_view();
      field.payload = {view.data(), view.size()};
    } else {
      field.bits = field.wire == pbf_wire_type::varint    ? reader.get_uint64()
                   : field.wire == pbf_wire_type::fixed32 ? reader.get_fixed32()
                                                          : reader.get_fixed64();
    }
    visit(field);
  }
} catch (const protozero::end_of_buffer_exception&) {
  damaged("it ends inside a message, as a file does that was cut short");
} catch (const protozero::exception&) {
  damaged("a message has an invalid field");
}

template <class T>
void append(std::vector<T>& list, const T& entry) {
  if (list.size() == kMostEntries) {
    throw_cause(ErrorCode::Unsupported, "has a list of more than 2^20 entries, which is the limit");
  }
  list.push_back(entry);
}

void append_ints(Ints& list, const Field& field) {
  field.for_each_number(pbf_wire_type::varint,
                        [&](std::uint64_t bits) { append(list, static_cast<std::int64_t>(bits)); });
}

void append_pair(Pairs& pairs, Bytes bytes) {
  append(pairs, {});
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) pairs.back().first = field.bytes();
    if (field.tag == 2) pairs.back().second = field.bytes();
  });
}

void add_opset(Opsets& opsets, Bytes bytes) {
  std::string_view domain;
  std::int64_t version = 0;
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) domain = field.domain();
    if (field.tag == 2) version = field.integer();
  });
  opsets[domain] = version;
}

Extent read_extent(Bytes bytes) {
  Extent extent;
  for_each_field(bytes, [&](const Field& field) {
    // Some exporters write -1 for a free size.
    if (field.tag == 1 && field.integer() >= 0) extent.size = field.integer();
    if (field.tag == 2) extent.name = field.bytes();
  });
  return extent;
}

void read_tensor_type(ValueProto& value, Bytes bytes) {
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) value.info.dtype = dtype_of(value.type = field.integer());
    if (field.tag != 2) return;
    std::vector<Extent>& shape = value.info.shape.emplace();
    for_each_field(field.bytes(), [&](const Field& axis) {
      if (axis.tag == 1) append(shape, read_extent(axis.bytes()));
    });
  });
}

struct DataType {
  const char* name;
  std::optional<ScalarType> dtype = {};
};

constexpr DataType kDataTypes[] = {{"undefined"},
                                   {"float", kFloat32},
                                   {"uint8", kUInt8},
                                   {"int8", kInt8},
                                   {"uint16", kUInt16},
                                   {"int16", kInt16},
                                   {"int32", kInt32},
                                   {"int64", kInt64},
                                   {"string"},
                                   {"bool", kBool},
                                   {"float16", kFloat16},
                                   {"double", kFloat64},
                                   {"uint32", kUInt32},
                                   {"uint64", kUInt64},
                                   {"complex64", kComplex64},
                                   {"complex128", kComplex128},
                                   {"bfloat16", kBFloat16},
                                   {"float8e4m3fn", kFloat8_e4m3fn},
                                   {"float8e4m3fnuz", kFloat8_e4m3fnuz},
                                   {"float8e5m2", kFloat8_e5m2},
                                   {"float8e5m2fnuz", kFloat8_e5m2fnuz},
                                   {"uint4"},
                                   {"int4"},
                                   {"float4e2m1"},
                                   {"float8e8m0"},
                                   {"uint2"},
                                   {"int2"},
                                   {"float6e2m3"},
                                   {"float6e3m2"}};

bool is_known(std::int64_t type) { return type >= 0 && type < std::ssize(kDataTypes); }

}  // namespace

ModelProto read_model(Bytes bytes) {
  ModelProto model;
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 2) model.producer = field.bytes();
    if (field.tag == 7) model.graph = field.bytes();
    if (field.tag == 8) add_opset(model.opsets, field.bytes());
    if (field.tag == 14) append_pair(model.metadata, field.bytes());
    if (field.tag == 25) append(model.functions, field.bytes());
  });
  return model;
}

GraphProto read_graph(Bytes bytes) {
  GraphProto graph;
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) append(graph.nodes, field.bytes());
    if (field.tag == 5) append(graph.initializers, field.bytes());
    if (field.tag == 11) append(graph.inputs, field.bytes());
    if (field.tag == 12) append(graph.outputs, field.bytes());
    if (field.tag == 15) graph.has_sparse_initializers = true;
  });
  return graph;
}

FunctionProto read_function(Bytes bytes) {
  FunctionProto function;
  function.whole = bytes;
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) function.name = field.bytes();
    if (field.tag == 4) append(function.inputs, field.bytes());
    if (field.tag == 5) append(function.outputs, field.bytes());
    if (field.tag == 7) append(function.nodes, field.bytes());
    if (field.tag == 9) add_opset(function.opsets, field.bytes());
    if (field.tag == 10) function.domain = field.domain();
    if (field.tag == 11) append(function.defaults, field.bytes());
    if (field.tag == 13) function.overload = field.bytes();
  });
  return function;
}

NodeProto read_node(Bytes bytes) {
  NodeProto node;
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) append(node.inputs, field.bytes());
    if (field.tag == 2) append(node.outputs, field.bytes());
    if (field.tag == 3) node.name = field.bytes();
    if (field.tag == 4) node.op = field.bytes();
    if (field.tag == 5) append(node.attributes, field.bytes());
    if (field.tag == 7) node.domain = field.domain();
    if (field.tag == 8) node.overload = field.bytes();
  });
  return node;
}

AttributeProto read_attribute(Bytes bytes) {
  AttributeProto attribute;
  std::int64_t kind = 0;
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) attribute.name = field.bytes();
    if (field.tag == 2 || field.tag == 7) {
      field.for_each_number(pbf_wire_type::fixed32, [&](std::uint64_t bits) {
        append(attribute.floats, std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
      });
    }
    if (field.tag == 3 || field.tag == 8) append_ints(attribute.ints, field);
    if (field.tag == 4 || field.tag == 9) append(attribute.strings, field.bytes());
    if (field.tag == 5) attribute.tensor = field.bytes();
    if (field.tag == 6) attribute.graph = field.bytes();
    if (field.tag == 20) kind = field.integer();
    if (field.tag == 21) attribute.reference = field.bytes();
  });
  // A writer of proto3 leaves out a value that is zero.
  if (kind == 1) attribute.floats.resize(1);
  if (kind == 2) attribute.ints.resize(1);
  if (kind == 3) attribute.strings.resize(1);
  return attribute;
}

ValueProto read_value(Bytes bytes) {
  ValueProto value;
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) value.info.name = field.bytes();
    if (field.tag != 2) return;
    for_each_field(field.bytes(), [&](const Field& kind) {
      constexpr std::uint32_t kDenotation = 6;
      if (kind.tag == 1) read_tensor_type(value, kind.bytes());
      if (kind.tag != 1 && kind.tag != kDenotation) value.is_tensor = false;
    });
  });
  return value;
}

TensorProto read_tensor(Bytes bytes) {
  TensorProto tensor;
  tensor.whole = bytes;
  for_each_field(bytes, [&](const Field& field) {
    if (field.tag == 1) append_ints(tensor.dims, field);
    if (field.tag == 2) tensor.type = field.integer();
    if (field.tag == 8) tensor.name = field.bytes();
    if (field.tag == 9) tensor.raw = field.bytes();
    if (field.tag == 13) append_pair(tensor.external, field.bytes());
    if (field.tag == 14) tensor.is_external = field.integer() == 1;
  });
  return tensor;
}

std::string listed_elements(const TensorProto& tensor, std::size_t width) {
  std::string elements;
  const auto take = [&](std::uint64_t bits) {
    elements.append(reinterpret_cast<const char*>(&bits), std::min(width, sizeof(bits)));
  };
  for_each_field(tensor.whole, [&](const Field& field) {
    if (field.tag == 4) field.for_each_number(pbf_wire_type::fixed32, take);
    if (field.tag == 10) field.for_each_number(pbf_wire_type::fixed64, take);
    if (field.tag == 5 || field.tag == 7 || field.tag == 11) {
      field.for_each_number(pbf_wire_type::varint, take);
    }
  });
  return elements;
}

std::optional<ScalarType> dtype_of(std::int64_t type) {
  return is_known(type) ? kDataTypes[type].dtype : std::nullopt;
}

std::string type_name(std::int64_t type) {
  return is_known(type) ? kDataTypes[type].name : std::to_string(type);
}

}  // namespace plait::onnx
