#include "table.h"

namespace plait::onnx {
namespace {

const std::map<std::string_view, const Operator*>& table() {
  static const auto kTable = [] {
    std::map<std::string_view, const Operator*> rows;
    for (const Operators kind :
         {activation_operators(), attention_operators(),   coded_operators(),
          compound_operators(),   control_operators(),     convolution_operators(),
          detection_operators(),  elementwise_operators(), indexing_operators(),
          layout_operators(),     making_operators(),      norm_operators(),
          pooling_operators(),    product_operators(),     quantizing_operators(),
          recurrent_operators(),  reducing_operators(),    resizing_operators(),
          sequence_operators(),   signal_operators()}) {
      for (const Operator& op : kind) rows[op.name] = &op;
    }
    return rows;
  }();
  return kTable;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? nullptr : found->second;
}

std::vector<std::string> supported_operators() {
  std::vector<std::string> names;
  for (const auto& [name, op] : table()) {
    if ((op->traits & kInternal) == 0) names.emplace_back(name);
  }
  return names;
}

}  // namespace plait::onnx
