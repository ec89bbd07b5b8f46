#include <plait/io/file_format.h>
#include <plait/onnx/model.h>

#include <iostream>

#include "tools/cli/onnx_commands.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

void print_text(const std::filesystem::path& path, const onnx::Summary& summary) {
  std::cout << printable(path.native()) << ": ONNX, opset " << summary.opset;
  if (!summary.producer.empty()) std::cout << ", from " << printable(summary.producer);
  std::cout << '\n';
  for (const auto& [key, value] : summary.metadata) {
    constexpr std::size_t kLongest = 100;
    std::cout << "  " << printable(key) << ": " << quote(value.substr(0, kLongest))
              << (value.size() > kLongest ? ".." : "") << '\n';
  }
  Table values;
  for (const auto& info : summary.inputs)
    values.push_back({"input", to_string(info), printable(info.name)});
  for (const auto& info : summary.outputs)
    values.push_back({"output", to_string(info), printable(info.name)});
  std::cout << '\n';
  print_table(values, "lll");
  Table operators;
  for (const auto& op : summary.operators)
    operators.push_back({format_count(op.count), printable(op.name)});
  std::cout << '\n';
  print_table(operators, "rl");
  const char* separator = "\nnot supported: ";
  for (const std::string& what : summary.unsupported)
    std::cout << std::exchange(separator, ", ") << printable(what);
  if (!summary.unsupported.empty()) std::cout << '\n';
}

template <class List, class Show>
std::string joined(const List& list, const Show& show) {
  std::string text;
  for (const auto& entry : list) text += (text.empty() ? "" : ", ") + show(entry);
  return text;
}

std::string to_json(const onnx::ValueInfo& info) {
  const auto size = [](const onnx::Extent& extent) {
    return extent.size           ? std::to_string(*extent.size)
           : extent.name.empty() ? "null"
                                 : quote(extent.name);
  };
  return "{\"name\": " + quote(info.name) +
         ", \"dtype\": " + (info.dtype ? quote(to_string(*info.dtype)) : "null") +
         ", \"shape\": " + (info.shape ? '[' + joined(*info.shape, size) + ']' : "null") + '}';
}

void print_json(const onnx::Summary& summary) {
  std::cout << "{\n  \"format\": \"onnx\",\n  \"opset\": " << summary.opset
            << ",\n  \"producer\": " << quote(summary.producer) << ",\n  \"metadata\": {"
            << joined(summary.metadata,
                      [](const auto& entry) {
                        return quote(entry.first) + ": " + quote(entry.second);
                      })
            << "},\n  \"inputs\": [" << joined(summary.inputs, to_json) << "],\n  \"outputs\": ["
            << joined(summary.outputs, to_json) << "],\n  \"operators\": {"
            << joined(
                   summary.operators,
                   [](const auto& op) { return quote(op.name) + ": " + std::to_string(op.count); })
            << "},\n  \"unsupported\": [" << joined(summary.unsupported, quote) << "]\n}\n";
}

}  // namespace

bool is_graph(const std::filesystem::path& path) {
  try {
    io::format_from_contents(path);
    return false;
  } catch (const Error&) {
    // A hub's cache keeps its files under names with no ending.
    if (path.extension() == ".onnx" || path.extension() == ".ONNX") return true;
  }
  try {
    onnx::inspect(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void inspect_graph(const std::filesystem::path& path, bool as_json) {
  const onnx::Summary summary = onnx::inspect(path);
  as_json ? print_json(summary) : print_text(path, summary);
}

}  // namespace plait::cli
