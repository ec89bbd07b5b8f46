#pragma once

// GGUF, the format of llama.cpp: versions 2 and 3, little-endian. Errors are as in
// <plait/io/safetensors.h>.

#include <plait/attributes.h>
#include <plait/io/gguf_value.h>
#include <plait/nn/weight.h>
#include <plait/tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace plait::io {

/// What a file says about one tensor.
struct PLAIT_API GgufEntry {
  /// Throws if the format has no such dtype.
  static GgufEntry of(std::string name, const TensorSpec& spec);
  /// Throws unless `format` has blocks, and they divide the last size.
  static GgufEntry of(std::string name, nn::WeightFormat format, const Dims& sizes);

  /// Set for a plain type, such as `F32`.
  std::optional<ScalarType> scalar_type() const;
  /// Set for a block format that plait reads. `IQ2_XXS` and the like have neither.
  std::optional<nn::WeightFormat> block_format() const;
  /// What `read` and `append` move: a plain tensor's own spec, or uint8 [.., bytes of a row].
  TensorSpec storage_spec() const;

  std::string name = {};
  /// As the format spells it: `F32`, `Q4_K`.
  std::string type = {};
  /// Of the values, outermost first. The file lists them the other way round.
  Dims sizes = {};
  std::int64_t nbytes = 0;
};

/// An open file. Any part of a split file, such as `m-00002-of-00003.gguf`, opens them all. Opening
/// reads and checks the headers and nothing else. Copies share the open files, and threads may
/// share one.
class PLAIT_API GgufFile {
 public:
  explicit GgufFile(const std::filesystem::path& path);

  /// In order of name.
  const std::vector<GgufEntry>& entries() const&;
  /// Null if there is no such tensor. The entry lives as long as this file or a copy of it.
  const GgufEntry* find(std::string_view name) const;
  /// Of a split file, the first part's, less the `split.*` keys that tie the parts together.
  const GgufMetadata& metadata() const&;
  /// The path of each part, in order; just one unless the file is split.
  std::vector<std::filesystem::path> parts() const;

  // A temporary gives copies, so that a loop over `GgufFile(path).entries()` is safe.
  std::vector<GgufEntry> entries() const&& { return entries(); }
  GgufMetadata metadata() const&& { return metadata(); }

  /// A read-only view of the mapped file, as `SafetensorsFile::tensor` gives. Throws unless the
  /// type is plain.
  Tensor tensor(std::string_view name) const;
  /// The same for a block format that plait reads, or a matrix of `F32`, `F16` or `BF16`.
  nn::Weight weight(std::string_view name) const;
  /// The data as uint8 with one axis, whatever its type.
  Tensor bytes(std::string_view name) const;

  /// Fills `part`, a contiguous CPU tensor with the dtype of `storage_spec()`, from element `first`
  /// on. It maps nothing, so memory use stays flat, and a file that has changed is an error.
  void read(std::string_view name, std::int64_t first, const Tensor& part) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Writes one file of version 3 piece by piece. Nothing appears at `path` before `commit`, and a
/// writer that is dropped sooner leaves nothing behind. One thread at a time may use it.
class PLAIT_API GgufWriter {
 public:
  /// The tensors lie in order of name, aligned as `general.alignment` says. As llama.cpp demands,
  /// each has at most 4 axes, and a name of at most 63 bytes.
  GgufWriter(const std::filesystem::path& path, std::vector<GgufEntry> entries,
             const GgufMetadata& metadata = {});

  GgufWriter(GgufWriter&&) noexcept;
  GgufWriter& operator=(GgufWriter&&) noexcept;
  ~GgufWriter();

  /// Adds the elements of `part`, in row-major order, to the named tensor. It has the dtype of
  /// `storage_spec()`, and any sizes, strides and device. Tensors may take turns in any order.
  void append(std::string_view name, const Tensor& part, const Context& context = {});

  /// Puts the file in place. Throws if a tensor is incomplete.
  void commit();

 private:
  struct State;
  State& open_state() const;

  std::unique_ptr<State> state_;
};

using GgufTensors = std::map<std::string, std::variant<Tensor, nn::Weight>>;

/// A tensor for each plain type, and a weight for each block format. Throws if there is another.
PLAIT_API GgufTensors load_gguf(const std::filesystem::path& path);

/// Takes any strides and devices, and any weight but a `Scaled` one. The file appears whole or not
/// at all, and the same input always gives the same bytes.
PLAIT_API void save_gguf(const GgufTensors& tensors, const std::filesystem::path& path,
                         const GgufMetadata& metadata = {}, const Context& context = {});

}  // namespace plait::io
