#pragma once

// Fresh tensors for results and temporaries.

#include <plait/context.h>
#include <plait/factories.h>
#include <plait/tensor.h>

namespace plait::detail {

/// Uninitialised, with dense `strides`. `device` is resolved.
Tensor make_tensor(const char* operation, ScalarType dtype, const Dims& sizes, Dims strides,
                   Device device, const std::shared_ptr<Allocator>& allocator,
                   const Stream& stream);

/// `from_blob` in the name of `operation`. It ignores `options.dtype`.
Tensor wrap_memory(const char* operation, const void* data, ScalarType dtype, bool read_only,
                   const Dims& sizes, const BlobOptions& options);

/// The context's allocator if that serves `device`, which is resolved; else null, for the default.
std::shared_ptr<Allocator> allocator_for(const char* operation, const Context& context,
                                         Device device);

/// Uninitialised and row-major, from `allocator_for` the device.
Tensor make_temporary(const char* operation, ScalarType dtype, const Dims& sizes, Device device,
                      const Context& context);

/// `tensor` itself if it is row-major and of this dtype and device; else a temporary copy that is.
/// A copy between host and GPU has finished on return.
Tensor staged(const char* operation, const Tensor& tensor, ScalarType dtype, Device device,
              const Context& context);

/// The strides of a dense tensor with the sizes of `source`; `format` may be Preserve.
Dims strides_like(const char* operation, const Tensor& source, MemoryFormat format);

/// `context`, with every copy between host and GPU finished on return.
Context blocking(Context context);

/// The same for a temporary on the host: it keeps its allocator only if that serves the CPU.
Context host_context(const Context& context);

}  // namespace plait::detail
