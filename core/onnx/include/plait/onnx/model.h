#pragma once

// Loading and running ONNX files. Link with `plait::onnx`.

#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/tensor.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plait::onnx {

/// The size of one axis: fixed, or else free, and then perhaps named.
struct Extent {
  std::optional<std::int64_t> size = {};
  std::string name = {};
};

/// What a graph declares of an input or an output.
struct ValueInfo {
  std::string name = {};
  /// Unset if the graph does not say, or if plait has no such dtype.
  std::optional<ScalarType> dtype = {};
  /// Unset if even the rank is free.
  std::optional<std::vector<Extent>> shape = {};
};

/// `i64[batch, 128]`, with `?` for what is not known.
PLAIT_API std::string to_string(const ValueInfo& info);

struct OperatorCount {
  /// With its domain in front, unless that is the default one.
  std::string name = {};
  std::int64_t count = 0;
  /// Only in a profile.
  double seconds = 0;
};

struct Summary {
  std::string producer = {};
  std::int64_t opset = 0;
  std::vector<ValueInfo> inputs = {};
  std::vector<ValueInfo> outputs = {};
  std::map<std::string, std::string> metadata = {};
  /// By name. A function counts as the operators in it.
  std::vector<OperatorCount> operators = {};
  /// What keeps it from loading: operators, attributes and dtypes.
  std::vector<std::string> unsupported = {};
};

/// Reads no weights, and works on a graph that `Model::load` refuses as unsupported.
PLAIT_API Summary inspect(const std::filesystem::path& path);

/// Named as in `OperatorCount`, and sorted.
PLAIT_API std::vector<std::string> supported_operators();

using NamedTensor = std::pair<std::string, Tensor>;

/// In the graph's order.
class PLAIT_API Outputs {
 public:
  explicit Outputs(std::vector<NamedTensor> entries = {}) : entries_(std::move(entries)) {}

  /// Both throw `ErrorCode::OutOfRange` for one that is not there.
  Tensor operator[](std::string_view name) const;
  Tensor operator[](std::size_t index) const;

  std::size_t size() const { return entries_.size(); }
  std::vector<NamedTensor>::const_iterator begin() const { return entries_.begin(); }
  std::vector<NamedTensor>::const_iterator end() const { return entries_.end(); }

 private:
  std::vector<NamedTensor> entries_;
};

struct LoadOptions {
  Device device = Device::cpu();
  /// If false, every node runs as it is written: nothing is folded, fused or packed.
  bool optimize = true;
};

struct RunOptions {
  /// Its allocator serves the outputs.
  Context context = {};
  /// For the random operators. If unset, each run draws anew.
  std::optional<std::uint64_t> seed = {};
  /// Receives the time of each operator that ran, the longest first. A GPU is then waited for after
  /// each node.
  std::vector<OperatorCount>* profile = nullptr;
};

/// A graph with its weights, which never changes. Copies are cheap, and any number of threads may
/// run one at once.
class PLAIT_API Model {
 public:
  /// External data must lie in the file's folder or below it. The files must stay as they are while
  /// the model lives. One `ErrorCode::Unsupported` names all that is not supported.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {},
                    const Context& context = {});
  /// `bytes` are used only during the call. They cannot have external data.
  static Model load(std::span<const std::byte> bytes, const LoadOptions& options = {},
                    const Context& context = {});

  const Summary& summary() const;
  const std::vector<ValueInfo>& inputs() const { return summary().inputs; }
  const std::vector<ValueInfo>& outputs() const { return summary().outputs; }
  Device device() const;
  /// The other files that it has weights from, relative to its folder, and sorted.
  const std::vector<std::string>& external_files() const;

  /// The inputs may have any strides and device. The outputs are new row-major tensors on the
  /// model's device.
  Outputs run(const std::vector<NamedTensor>& inputs, const RunOptions& options = {}) const;

 private:
  struct State;

  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace plait::onnx
