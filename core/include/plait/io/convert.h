#pragma once

// Rewriting a checkpoint in another floating dtype or another format: the work of `plait convert`.

#include <plait/attributes.h>
#include <plait/nn/weight.h>
#include <plait/quantize.h>
#include <plait/scalar_type.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::io {

struct ConvertProgress {
  /// The tensor at hand, valid during the call; empty once all are written.
  std::string_view tensor = {};
  /// Of the input.
  std::int64_t done_bytes = 0;
  std::int64_t total_bytes = 0;
};

/// Messages name these as the command does: `--dtype`, `--keep`, `--tensor` and so on.
struct ConvertOptions {
  /// A floating dtype for the floating tensors; unset keeps every dtype. The scales of float8
  /// weights are applied and dropped if it is wider. Scales that stay in use keep their dtype.
  /// GGUF's block formats count as floating, and where they cannot stay, become float32 if unset.
  std::optional<ScalarType> dtype = {};
  /// `per_tensor()` or `per_channel(0)`, with a float8 `dtype`: only weight matrices are converted,
  /// and each `x.weight` gets new scales in `x.weight_scale`.
  std::optional<Granularity> scale = {};
  /// Shell patterns for the names of tensors to leave as they are. Each must match one.
  std::vector<std::string> keep = {};
  /// The only tensors to write; empty means all.
  std::vector<std::string> tensors = {};
  /// Called on the calling thread after every few megabytes, and last just before the output is put
  /// in place. To cancel, throw: the exception passes through, and no file has changed.
  std::function<void(const ConvertProgress&)> progress = {};
  /// Q8_0, Q4_0, Q4_K or Q6_K, for a GGUF output's matrices; `dtype` then concerns the rest. Rows
  /// that are not whole blocks of 256 get Q4_0 in place of Q4_K, and Q8_0 in place of Q6_K.
  std::optional<nn::WeightFormat> weights = {};
  /// For an output that is an index: the most bytes of tensors in a shard, unless it holds only
  /// one. Unset keeps the input's shards.
  std::optional<std::int64_t> max_shard_size = {};
};

struct ConvertedTensor {
  std::string name = {};
  /// How many values were too large for the dtype. They became what `copy_` makes of infinity.
  std::int64_t overflows = 0;
  /// Measured only with `scale` or `weights`: the norm of the rounding errors over that of the
  /// values, and the largest of those errors.
  double relative_rms_error = 0;
  double max_abs_error = 0;
  /// What it became: `Dense` or `Scaled` with that dtype, or a block format.
  nn::WeightFormat format = nn::WeightFormat::Dense;
  ScalarType dtype = kFloat32;
};

struct ConvertReport {
  /// How many of the input's tensors the output holds, converted or not.
  std::int64_t tensors = 0;
  /// The size of the tensors' data, before and after.
  std::int64_t input_bytes = 0;
  std::int64_t output_bytes = 0;
  /// In order of name.
  std::vector<ConvertedTensor> converted = {};
  /// The scales that were applied, and the activation scales of the same layers, in order of name.
  std::vector<std::string> dropped = {};
  /// As in `ConvertedTensor`, over all of them.
  double relative_rms_error = 0;
  /// With `weights`, the matrices whose rows no format's blocks divide, in order of name.
  std::vector<std::string> unquantized = {};
};

/// Reads safetensors, an index of shards, GGUF or .npy, and writes the format that
/// `format_from_name(output)` gives, or else one file in the input's format. It works in chunks, so
/// a tensor need not fit in memory. `output` may be `input`, and appears whole or not at all.
///
/// Errors are as in <plait/io/safetensors.h>. Scales whose meaning is in doubt are refused by name,
/// with `ErrorCode::Unsupported`.
PLAIT_API ConvertReport convert_checkpoint(const std::filesystem::path& input,
                                           const std::filesystem::path& output,
                                           const ConvertOptions& options = {});

/// A format that `weights` may be, by its name in either case. Throws `ErrorCode::Unsupported`.
PLAIT_API nn::WeightFormat parse_quantizable_format(std::string_view name);

/// The format that `weights` gives to rows of `length` values; empty if they stay as they are.
/// Throws `ErrorCode::Unsupported` for a format that plait cannot quantize to.
PLAIT_API std::optional<nn::WeightFormat> format_for_rows(nn::WeightFormat weights,
                                                          std::int64_t length);

/// The number by which `general.file_type` says what most matrices will be; empty if it has none.
PLAIT_API std::optional<std::uint32_t> gguf_file_type(const ConvertOptions& options);

}  // namespace plait::io
