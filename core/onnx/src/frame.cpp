#include "frame.h"

#include <chrono>

#include "operators/table.h"

namespace plait::onnx {

Frame::Frame(const Program& program, Device device, const Context& context)
    : program(program), device(device), options{context}, slots_(program.constants.size(), -1) {}

const Value& Frame::get(ValueId id) const {
  static const Value kNone;
  if (Constant* const constant = program.constant(id)) {
    constant->tensor();
    return constant->value;
  }
  return id == kAbsent || slots_[id] < 0 ? kNone : *values_[slots_[id]];
}

void Frame::set(ValueId id, Value value) {
  if (id == kAbsent) return;
  const bool is_empty = !value.tensor.defined() && !value.sequence;
  std::int32_t& slot = slots_[id];
  if (slot < 0) {
    if (is_empty) return;
    if (free_.empty()) {
      values_.push_back(std::make_unique<Value>());
      free_.push_back(static_cast<std::int32_t>(values_.size() - 1));
    }
    slot = free_.back();
    free_.pop_back();
  }
  *values_[slot] = std::move(value);
  if (is_empty) free_.push_back(std::exchange(slot, -1));
}

std::vector<Value> Frame::run(const Graph& graph, std::vector<Value> inputs) {
  if (inputs.size() != graph.inputs.size()) {
    refuse("its graph has ", graph.inputs.size(), " inputs, but is given ", inputs.size());
  }
  options.context.throw_if_cancelled();
  for (std::size_t i = 0; i < inputs.size(); ++i) set(graph.inputs[i], std::move(inputs[i]));
  for (const Node& node : graph.nodes) {
    options.context.throw_if_cancelled();
    run(node);
    for (const ValueId id : node.last_uses) set(id, {});
  }
  std::vector<Value> outputs;
  for (const ValueId id : graph.outputs) outputs.push_back(get(id));
  return outputs;
}

void Frame::run(const Node& node) try {
  using Clock = std::chrono::steady_clock;
  Call call(*this, node);
  if (times == nullptr) return call.run();
  const double before = inner_seconds_;
  const Clock::time_point start = Clock::now();
  call.run();
  if (device.is_cuda())
    zeros({}, {.device = device, .stream = options.context.stream}).item(options.context);
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  OperatorCount& total = (*times)[node.op->name];
  ++total.count;
  total.seconds += seconds - (inner_seconds_ - before);
  inner_seconds_ = before + seconds;
} catch (const Error& error) {
  if (error.code() == ErrorCode::Cancelled) throw;
  throw_cause(error.code(), join_text(node.op->name, " ", quote(node.name), ": ", error.what()));
}

}  // namespace plait::onnx
