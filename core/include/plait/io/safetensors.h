#pragma once

// safetensors files, and the JSON indexes that tie shards together. A fault of the system is an
// `ErrorCode::Io`, a damaged file an `ErrorCode::Parse`, one past a limit `ErrorCode::Unsupported`.

#include <plait/attributes.h>
#include <plait/nn/weight.h>
#include <plait/tensor.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::io {

using TensorMap = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

/// What a file says about one tensor.
struct PLAIT_API SafetensorsEntry {
  /// Throws if the format has no such dtype.
  static SafetensorsEntry of(std::string name, const TensorSpec& spec);

  /// Empty for a dtype that plait lacks, such as `F4`.
  std::optional<ScalarType> scalar_type() const;
  /// What `read` and `append` move: the tensor's own spec, or its bytes if plait lacks the dtype.
  TensorSpec storage_spec() const;

  std::string name = {};
  /// As the format spells it: `F32`, `F8_E4M3`.
  std::string dtype = {};
  Dims sizes = {};
  std::int64_t nbytes = 0;
  /// A position in `SafetensorsIndex::shards`; 0 where there is no index.
  std::size_t shard = 0;
};

struct SafetensorsShard {
  /// Relative to the index's folder.
  std::filesystem::path path = {};
  Metadata metadata = {};
};

struct SafetensorsIndex {
  std::vector<SafetensorsShard> shards = {};
  /// The index's own "metadata", each value as JSON text. A writer sets `total_size` itself.
  Metadata metadata = {};
};

/// An open file, or an index with its shards: the contents decide which. Opening reads and checks
/// the headers and nothing else. Copies share the open files, and threads may share one. While
/// a `SafetensorsWriter` replaces the shards, opening gives all the old ones or all the new.
class PLAIT_API SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  /// In order of name.
  const std::vector<SafetensorsEntry>& entries() const&;
  /// Null if there is no such tensor. The entry lives as long as this file or a copy of it.
  const SafetensorsEntry* find(std::string_view name) const;
  /// With shards, all of theirs; the first to set a key wins.
  const Metadata& metadata() const&;
  /// Empty for a single file.
  const std::optional<SafetensorsIndex>& index() const&;

  // A temporary gives copies, so that a loop over `SafetensorsFile(path).entries()` is safe.
  std::vector<SafetensorsEntry> entries() const&& { return entries(); }
  Metadata metadata() const&& { return metadata(); }
  std::optional<SafetensorsIndex> index() const&& { return index(); }

  /// A read-only view of the mapped file, which it keeps alive; a copy if the data is misaligned.
  /// Replacing or deleting the file does it no harm, but as with any mapping, touching it after
  /// another program has truncated the file raises SIGBUS. Throws if plait lacks the dtype.
  Tensor tensor(std::string_view name) const;
  /// A matrix of float32, float16 or bfloat16, mapped likewise; or of float8 or int8, as a `Scaled`
  /// weight with the scales that its name leads to, such as `x.weight_scale_inv`. float8 may have
  /// none. Scales whose meaning is in doubt are refused by name, with `ErrorCode::Unsupported`.
  /// `is_transposed` says that the file holds [K, N], as GPT-2's does.
  nn::Weight weight(std::string_view name, bool is_transposed = false) const;
  /// The data as uint8, whatever its dtype.
  Tensor bytes(std::string_view name) const;

  /// Fills `part`, a contiguous CPU tensor with the dtype of `storage_spec()`, from element `first`
  /// on. It maps nothing, so memory use stays flat, and a file that has changed is an error.
  void read(std::string_view name, std::int64_t first, const Tensor& part) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Writes tensors piece by piece, for those that are not in memory all at once. Nothing appears at
/// `path` before `commit`, and a writer that is dropped sooner leaves nothing behind. One thread at
/// a time may use it.
class PLAIT_API SafetensorsWriter {
 public:
  /// Takes the whole file's disk space at once, where the file system can.
  SafetensorsWriter(const std::filesystem::path& path, std::vector<SafetensorsEntry> entries,
                    const Metadata& metadata = {});
  /// Writes an index at `path`, and each entry into its shard.
  static SafetensorsWriter sharded(const std::filesystem::path& path,
                                   std::vector<SafetensorsEntry> entries,
                                   const SafetensorsIndex& index);

  SafetensorsWriter(SafetensorsWriter&&) noexcept;
  SafetensorsWriter& operator=(SafetensorsWriter&&) noexcept;
  ~SafetensorsWriter();

  /// Adds the elements of `part`, in row-major order, to the named tensor. It has the dtype of
  /// `storage_spec()`, and any sizes, strides and device. Tensors may take turns in any order.
  void append(std::string_view name, const Tensor& part, const Context& context = {});

  /// Puts the files in place, the index last. Throws if a tensor is incomplete. Sharded writers to
  /// one folder commit one at a time, in whatever process.
  void commit();

 private:
  struct State;
  explicit SafetensorsWriter(std::unique_ptr<State> state);
  State& open_state() const;

  std::unique_ptr<State> state_;
};

/// Every tensor of a file or index, as `SafetensorsFile::tensor` gives it.
PLAIT_API TensorMap load_safetensors(const std::filesystem::path& path);

/// Takes any strides and devices, and may replace the file that the tensors are mapped from. The
/// file appears whole or not at all, and the same input always gives the same bytes.
PLAIT_API void save_safetensors(const TensorMap& tensors, const std::filesystem::path& path,
                                const Metadata& metadata = {}, const Context& context = {});

}  // namespace plait::io
