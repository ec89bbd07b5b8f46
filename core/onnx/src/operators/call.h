#pragma once

// What an operator is written with.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frame.h"
#include "refusal.h"
#include "term.h"

namespace plait::onnx {

/// One node as it runs. It works on the host if all its inputs are small and there, which keeps the
/// arithmetic of shapes off a GPU.
class Call {
 public:
  Call(Frame& frame, const Node& node);

  void run();
  /// For loading: what `Operator::prepare` gives, on the model's device and packed.
  std::any prepare();

  // Inputs

  std::size_t count() const { return node.inputs.size(); }
  const Value& value(std::size_t i) const { return frame.get(node.input(i)); }
  bool has(std::size_t i) const { return value(i).tensor.defined(); }
  /// On the call's device.
  Term operator[](std::size_t i) const;
  /// The same, or undefined.
  Term optional(std::size_t i) const;
  /// Where it lies, for its sizes or for reading it on the host.
  const Tensor& placed(std::size_t i) const;
  /// Empty if it is absent. Where `name` is given, older opsets have an attribute in its place.
  Ints ints(std::size_t i, std::string_view name = {}) const;
  std::vector<double> reals(std::size_t i) const;
  std::int64_t integer(std::size_t i) const;
  const std::vector<Tensor>& sequence(std::size_t i) const;
  /// The inputs from `first` on must have one dtype.
  void expect_alike(std::size_t first = 0) const;

  template <class T>
  const T& prepared() {
    return *std::any_cast<T>(&prepared_state());
  }
  /// Whether what is prepared will serve many runs.
  bool is_loading() const { return is_loading_; }

  // Attributes. One without a default is required.

  bool given(std::string_view name) const { return node.find(name) != nullptr; }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> otherwise = {}) const;
  /// From 1 to below 2^31.
  std::int64_t positive(std::string_view name, std::optional<std::int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise) != 0;
  }
  double real(std::string_view name, float otherwise) const;
  /// Empty if it is not given.
  Ints ints(std::string_view name) const;
  std::string_view text(std::string_view name, std::string_view otherwise = {}) const;
  /// Which of `choices` it is. The first is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  ScalarType dtype(std::string_view name, std::optional<ScalarType> otherwise = {}) const;
  const Graph& graph(std::string_view name) const;
  /// The attribute `axis`, from 0.
  std::int64_t axis(std::int64_t rank, std::optional<std::int64_t> otherwise = {}) const;

  // Outputs. An operator returns its first, unless it sets that.

  std::size_t outputs() const { return node.outputs.size(); }
  bool wants(std::size_t i) const { return i < outputs() && node.outputs[i] != kAbsent; }
  void set(std::size_t i, Value value);
  void set(std::size_t i, const Tensor& tensor) { set(i, Value{tensor}); }

  // Making tensors on the call's device

  Term operator()(Tensor tensor) const { return {std::move(tensor), options}; }
  Term here(const Tensor& tensor) const;
  TensorOptions on(ScalarType dtype) const;
  Term empty(const Dims& sizes, ScalarType dtype) const;
  /// Its axes lie in memory in this order, the outermost first.
  Term empty(const Dims& sizes, ScalarType dtype, const Dims& order) const;
  Term full(const Dims& sizes, const Scalar& value, ScalarType dtype) const;
  Term range(std::int64_t count, ScalarType dtype = kInt64) const;
  Term list(const Ints& values) const;
  /// Keeps the order in memory of the largest part.
  Term join(const std::vector<Tensor>& parts, std::int64_t axis) const;

  Frame& frame;
  const Node& node;
  const OpOptions& options;
  const Context& context;

 private:
  const std::any& prepared_state();

  Device device_ = Device::cpu();
  bool is_loading_ = false;
  std::size_t missing_ = 0;
  std::any prepared_;
};

/// From 0.
std::int64_t checked_axis(std::int64_t axis, std::int64_t rank);
/// The same for each, which must differ.
Dims checked_axes(const Ints& axes, std::int64_t rank);
/// Returns `count`, which must be from `least` to below 2^31.
std::int64_t checked_count(std::string_view name, std::int64_t count, std::int64_t least = 1);
void expect_rank(const Tensor& x, std::int64_t least, std::int64_t most = kMaxRank);
void expect_sizes(const Tensor& x, const Dims& sizes);

}  // namespace plait::onnx
