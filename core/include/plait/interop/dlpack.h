#pragma once

// DLPack 1.x: tensors to and from other libraries, with no copy. To look inside the structs,
// include your own <dlpack/dlpack.h>, before or after this header, or <plait/interop/dlpack_abi.h>.

#include <plait/attributes.h>
#include <plait/stream.h>
#include <plait/tensor.h>

#include <optional>

struct DLManagedTensorVersioned;
struct DLManagedTensor;

namespace plait {

struct DLPackOptions {
  /// The stream on which the consumer will use a CUDA tensor. It is made to wait for the work that
  /// plait has enqueued on the tensor so far; the host does not block. `std::nullopt` orders
  /// nothing. The stream is not kept.
  std::optional<Stream> consumer_stream = Stream();
};

/// Describes the tensor, with its strides and read-only flag, and keeps its storage alive until
/// the consumer calls the deleter, once, from any thread. Sparse tensors and the quantized and bits
/// dtypes, which DLPack lacks, are `ErrorCode::Unsupported`.
[[nodiscard]] PLAIT_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor,
                                                            const DLPackOptions& options = {});

/// Takes ownership, even if it throws: the deleter is called exactly once, on refusal or by the
/// thread that drops the last view. Pinned memory becomes a CPU tensor, and managed memory a CUDA
/// one. The producer must have ordered its own work before the stream that you go on to use.
PLAIT_API Tensor from_dlpack(DLManagedTensorVersioned* managed);

/// The same for DLPack 0.x. That has no read-only flag, so a read-only tensor is refused on the way
/// out, and what comes in is writable.
[[nodiscard]] PLAIT_API DLManagedTensor* to_legacy_dlpack(const Tensor& tensor,
                                                          const DLPackOptions& options = {});
PLAIT_API Tensor from_legacy_dlpack(DLManagedTensor* managed);

}  // namespace plait
