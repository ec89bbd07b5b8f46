#pragma once

// The weights of a model's layers, dense or quantized, and the operations that take them. What
// <plait/nn/ops.h> says of all operations holds for these too.

#include <plait/attributes.h>
#include <plait/context.h>
#include <plait/nn/ops.h>
#include <plait/quantize.h>
#include <plait/tensor.h>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace plait {

namespace detail {
struct WeightState;
}

enum class Precision {
  /// float32 arithmetic on the exact values of the weights.
  Exact,
  /// May also round the activations, to blocks of 32 int8s with a scale each, or to bfloat16.
  /// They must be below 2^100. A row that holds NaN or infinity still gives no finite result.
  Fast,
};

/// `exact` or `fast`.
PLAIT_API std::string to_string(Precision precision);
PLAIT_API std::ostream& operator<<(std::ostream& out, Precision precision);
PLAIT_API Precision parse_precision(std::string_view text);

namespace nn {

using plait::Precision;

/// After the first two come GGUF's block formats.
enum class WeightFormat {
  Dense,
  Scaled,
  Q4_0,
  Q4_1,
  Q5_0,
  Q5_1,
  Q8_0,
  Q2_K,
  Q3_K,
  Q4_K,
  Q5_K,
  Q6_K,
  IQ4_NL,
  IQ4_XS,
  MXFP4,
};

/// In lower case: `dense`, `q4_k`.
PLAIT_API std::string to_string(WeightFormat format);
PLAIT_API std::ostream& operator<<(std::ostream& out, WeightFormat format);
PLAIT_API WeightFormat parse_weight_format(std::string_view text);

/// Each row of a weight is cut into blocks of so many values, which take so many bytes.
struct BlockSize {
  std::int64_t values;
  std::int64_t bytes;
};

/// Empty for `Dense` and `Scaled`.
PLAIT_API std::optional<BlockSize> block_size(WeightFormat format);

/// A matrix [N, K] that never changes. It shares the memory of the tensors that it is made from,
/// which must then stay as they are. Copies are cheap, and any number of threads may use one.
class PLAIT_API Weight {
 public:
  /// Undefined.
  Weight() = default;
  /// float32, float16 or bfloat16, with any strides.
  explicit Weight(const Tensor& matrix);
  /// What `plait::dequantize(codes, params)` gives, kept at a byte for each value. The codes are
  /// float8, int8, uint8, qint8 or quint8.
  Weight(const Tensor& codes, const QuantParams& params, const Context& context = {});

  /// `blocks` is uint8 [N, bytes of a row], as in a GGUF file. It may have other axes in place of
  /// N, as a stack of experts has, but only a matrix can be multiplied or packed.
  static Weight from_blocks(const Tensor& blocks, WeightFormat format);

  /// To Q8_0, Q4_0, Q4_K or Q6_K, on the device of `values`, though the CPU does the work. The last
  /// size must be a multiple of the block's. Throws for NaN, infinity, and values so large that a
  /// block's scale would overflow float16. Pages of a mapped file are given back, as by `packed`.
  static Weight quantize(const Tensor& values, WeightFormat format, const Context& context = {});

  bool defined() const noexcept { return state_ != nullptr; }
  WeightFormat format() const;
  /// Of the values.
  Dims sizes() const;
  std::int64_t size(std::int64_t dim) const;
  Device device() const;
  /// With its scales.
  std::int64_t nbytes() const;

  /// The values, row-major. They are exact in float32, and rounded once to float16 or bfloat16.
  Tensor dequantize(ScalarType dtype = kFloat32, const Context& context = {}) const;
  /// The matrix, codes or blocks that it was made from, read-only; if it is packed, a copy.
  Tensor data(const Context& context = {}) const;

  /// The same values in the order in which the CPU multiplies them fastest, and in as many bytes
  /// once N is rounded up to 16. Pages of a file that plait has mapped are given back as they are
  /// read, so that only one copy is resident. On a GPU it is this weight.
  Weight packed(const Context& context = {}) const;
  bool is_packed() const;

  Weight to(Device device, const Context& context = {}) const;

 private:
  friend struct detail::WeightState;

  std::shared_ptr<const detail::WeightState> state_;
};

/// `q4_0[576, 1536]`; for `Dense` and `Scaled`, with the dtype.
PLAIT_API std::string to_string(const Weight& weight);
PLAIT_API std::ostream& operator<<(std::ostream& out, const Weight& weight);

enum class Activation { None, Relu, Gelu, GeluTanh, Silu };

struct LinearOptions {
  /// [N]
  Tensor bias = {};
  Activation activation = Activation::None;
  /// These two broadcast to `out`, and either may be exactly `out`.
  Tensor multiplier = {};
  Tensor residual = {};
  Precision precision = Precision::Exact;
};

/// `out = activation(x weightᵀ + bias) * multiplier + residual` in one pass, for `x` [.., K] and
/// `out` [.., N]. Tensors that are undefined are left out.
PLAIT_API void linear(const Tensor& out, const Tensor& x, const Weight& weight,
                      const LinearOptions& options = {}, const Context& context = {});

/// As with a tensor for `table`.
PLAIT_API void embedding(const Tensor& out, const Weight& table, const Tensor& ids,
                         const Context& context = {});

}  // namespace nn
}  // namespace plait
