#include "table.h"

namespace plait::onnx {
namespace {

const Tensor& tensor_of(const Value& value) {
  if (!value.tensor.defined()) refuse("its graph must give a tensor");
  return value.tensor;
}

Tensor branch(Call& c) {
  const Graph& chosen = c.graph(c.integer(0) != 0 ? "then_branch" : "else_branch");
  for (std::size_t i = 0; Value & output : c.frame.run(chosen, {})) c.set(i++, std::move(output));
  return {};
}

/// What the turns of a loop gave for the body's output `i`, along a new first axis.
Term stacked(const Call& c, const Graph& body, std::size_t i, std::vector<Tensor> parts) {
  for (Tensor& x : parts) x = x.to(c.frame.device, c.context);
  if (!parts.empty()) return c(stack(parts, 0, c.context));
  Dims sizes = 0;
  for (const Extent& extent : body.declared[i].shape.value_or(std::vector<Extent>()))
    sizes.push_back(extent.size.value_or(0));
  return c.empty(sizes, body.declared[i].dtype.value_or(kFloat32));
}

/// Moves the last of `outputs` to the ends of the lists.
void collect(std::vector<std::vector<Tensor>>& lists, std::vector<Value>& outputs) {
  const std::size_t first = outputs.size() - lists.size();
  for (std::size_t i = 0; i < lists.size(); ++i) lists[i].push_back(tensor_of(outputs[first + i]));
  outputs.resize(first);
}

Tensor loop(Call& c) {
  const Graph& body = c.graph("body");
  const auto on_host = [&](const Scalar& value, ScalarType dtype) {
    return Value{full({}, value, {.dtype = dtype, .allocator = c.context.allocator})};
  };
  // The condition, and then the values that are carried.
  std::vector<Value> state = {c.has(1) ? c.value(1) : on_host(true, kBool)};
  for (std::size_t i = 2; i < c.count(); ++i) state.push_back(c.value(i));
  if (body.outputs.size() < state.size()) refuse("its body has too few outputs");
  std::vector<std::vector<Tensor>> scans(body.outputs.size() - state.size());
  const std::int64_t turns = c.has(0) ? c.integer(0) : INT64_MAX;
  for (std::int64_t turn = 0; turn < turns && tensor_of(state[0]).item<bool>(c.context); ++turn) {
    state.insert(state.begin(), on_host(turn, kInt64));
    state = c.frame.run(body, std::move(state));
    collect(scans, state);
  }
  for (std::size_t i = 1; i < state.size(); ++i) c.set(i - 1, std::move(state[i]));
  for (std::size_t i = 0; i < scans.size(); ++i)
    c.set(state.size() - 1 + i, stacked(c, body, state.size() + i, std::move(scans[i])));
  return {};
}

Tensor scan(Call& c) {
  const Graph& body = c.graph("body");
  const auto scanned = static_cast<std::size_t>(c.positive("num_scan_inputs"));
  if (scanned > c.count() || body.outputs.size() < c.count() - scanned)
    refuse("has too few inputs, or its body too few outputs");
  const std::size_t carried = c.count() - scanned;
  const auto entry = [&](const char* name, std::size_t i) {
    const Ints list = c.ints(name);
    return i < list.size() ? list[i] : 0;
  };
  std::vector<Value> state;
  for (std::size_t i = 0; i < carried; ++i) state.push_back(c.value(i));
  std::vector<Tensor> sources;
  for (std::size_t i = 0; i < scanned; ++i) {
    const Term x = c[carried + i];
    const Term moved = x.moved(checked_axis(entry("scan_input_axes", i), x.dim()), 0);
    sources.push_back(entry("scan_input_directions", i) != 0 ? c(moved.flip(0)) : moved);
    if (moved.size(0) != sources[0].size(0)) refuse("its scanned inputs differ in length");
  }
  std::vector<std::vector<Tensor>> scans(body.outputs.size() - carried);
  for (std::int64_t turn = 0; turn < sources[0].size(0); ++turn) {
    for (const Tensor& source : sources) state.push_back({source[turn]});
    state = c.frame.run(body, std::move(state));
    collect(scans, state);
  }
  for (std::size_t i = 0; i < carried; ++i) c.set(i, std::move(state[i]));
  for (std::size_t i = 0; i < scans.size(); ++i) {
    if (entry("scan_output_directions", i) != 0) std::ranges::reverse(scans[i]);
    const Term y = stacked(c, body, carried + i, std::move(scans[i]));
    c.set(carried + i, y.moved(0, checked_axis(entry("scan_output_axes", i), y.dim())));
  }
  return {};
}

Tensor sequence_map(Call& c) {
  const Graph& body = c.graph("body");
  std::vector<std::vector<Tensor>> results(body.outputs.size());
  for (std::size_t turn = 0; turn < c.sequence(0).size(); ++turn) {
    std::vector<Value> values;
    for (std::size_t i = 0; i < c.count(); ++i) {
      if (!c.has(i) && c.sequence(i).size() != c.sequence(0).size())
        refuse("its sequences differ in length");
      values.push_back({c.has(i) ? c.placed(i) : c.sequence(i)[turn]});
    }
    values = c.frame.run(body, std::move(values));
    collect(results, values);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    c.set(i, Value{{}, std::make_shared<const std::vector<Tensor>>(std::move(results[i]))});
  }
  return {};
}

constexpr Operator kOperators[] = {
    {"If", 1, 1, "else_branch then_branch", branch, kUnfoldable},
    {"Loop", 0, kMany, "body", loop, kUnfoldable},
    {.name = "Scan",
     .least_inputs = 1,
     .most_inputs = kMany,
     .attributes = "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
                   "scan_output_directions",
     .run = scan,
     .traits = kUnfoldable,
     .first_opset = 9},
    {"SequenceMap", 1, kMany, "body", sequence_map, kUnfoldable},
};

}  // namespace

Operators control_operators() { return kOperators; }

}  // namespace plait::onnx
