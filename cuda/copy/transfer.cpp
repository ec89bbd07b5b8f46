// The bus is far slower than memory on either side, and only fast for one dense run of bytes. So a
// transfer packs the source, sends it once in the narrower dtype with no broadcast, and unpacks it.
// Packing and unpacking are ordinary copies, left out where the tensor is already as the bus needs.

#include "cuda/copy/transfer.h"

#include <plait/cu.h>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/tensor/make_tensor.h"
#include "core/src/tensor/tensor_access.h"
#include "cuda/runtime/fence.h"
#include "cuda/runtime/runtime.h"
#include "cuda/runtime/stream_use.h"

namespace plait::detail::gpu {
namespace {

constexpr const char* kName = "copy_";
// Locking pages costs more than one transfer saves, so it pays only for blocks that stay cached.
constexpr std::size_t kLargestPinnedStaging = std::size_t{256} << 20;

/// What crosses the bus, and the two tensors seen along the same axes.
struct Shipment {
  Tensor dst;
  Tensor src;  // has size 1 where it is broadcast
  ScalarType dtype;
  Dims strides;

  bool can_use(const Tensor& tensor) const {
    if (tensor.scalar_type() != dtype || tensor.numel() != src.numel()) return false;
    for (std::int64_t d = 0; d < tensor.dim(); ++d) {
      if (tensor.size(d) != 1 && tensor.stride(d) != strides[d]) return false;
    }
    return true;
  }
};

std::int64_t offset_of(const std::byte* element, const Tensor& tensor) {
  return (element - TensorAccess::storage(tensor).data) / tensor.element_size();
}

// Whichever of reordering and converting can be left to a GPU is: the shipment follows the order of
// the host's tensor, and between dtypes of one width it keeps the host's.
Shipment plan_shipment(const CopyPlan& copy, const Tensor& dst, const Tensor& src) {
  const bool follow_src = !dst.is_cpu();
  const LoopPlan<2> plan = copy.led_by(follow_src ? kSrc : kDst);
  const std::int64_t dst_offset = offset_of(plan.data[kDst], dst);
  const std::int64_t src_offset = offset_of(plan.data[kSrc], src);
  Dims sizes, src_sizes, dst_strides, src_strides;
  for (int d = 0; d < plan.rank; ++d) {
    const CopyAxis& axis = plan.axes[d];
    sizes.push_back(axis.size);
    src_sizes.push_back(axis.strides[kSrc] == 0 ? 1 : axis.size);
    dst_strides.push_back(axis.strides[kDst]);
    src_strides.push_back(axis.strides[kSrc]);
  }
  Dims dense = src_sizes;
  for (std::int64_t d = plan.rank - 1, stride = 1; d >= 0; stride *= src_sizes[d--])
    dense[d] = stride;

  const std::int64_t saved = dst.element_size() - src.element_size();
  const bool as_source = saved > 0 || (saved == 0 && follow_src);
  return {dst.as_strided(sizes, dst_strides, dst_offset),
          src.as_strided(src_sizes, src_strides, src_offset),
          as_source ? plan.dtypes[kSrc] : plan.dtypes[kDst], dense};
}

class Transfer {
 public:
  Transfer(const CopyPlan& plan, const Tensor& dst, const Tensor& src, const Context& context)
      : context_(context),
        stream_(bind(kName, context.stream, cuda_device((dst.is_cuda() ? dst : src).device()))),
        guard_(kName, device_of(stream_)),
        shipment_(plan_shipment(plan, dst, src)),
        packs_(!shipment_.can_use(shipment_.src)),
        unpacks_(!shipment_.can_use(shipment_.dst)) {}

  void to_gpu() {
    // The runtime may read pageable memory at any time, so only a pinned copy of it can be left.
    const bool pinned = context_.non_blocking && cu::is_pinned(shipment_.src);
    packs_ |= context_.non_blocking && !pinned && bytes() <= kLargestPinnedStaging;
    prepare(pinned);
    if (packs_) sent_.copy_(shipment_.src, {.executor = context_.executor});
    const bool blocks = !context_.non_blocking || !cu::is_pinned(sent_);
    if (!blocks) record_use(sent_, stream_);
    record_use(received_, stream_);
    send();
    try {
      if (unpacks_) shipment_.dst.copy_(received_, {.stream = stream_});
    } catch (...) {
      succeeded(wait());  // the host's memory is about to go
      throw;
    }
    if (blocks) check(kName, wait());
  }

  void to_host() {
    const bool pinned = context_.non_blocking && cu::is_pinned(shipment_.dst);
    prepare(pinned);
    if (packs_) sent_.copy_(shipment_.src, {.stream = stream_});
    const bool blocks = !pinned || unpacks_;
    if (!blocks) record_use(received_, stream_);
    record_use(sent_, stream_);
    send();
    if (blocks) check(kName, wait());
    if (unpacks_) shipment_.dst.copy_(received_, {.executor = context_.executor});
  }

  // The source's GPU works on its default stream. To the caller all of it happens on `stream_`; if
  // that is the default stream, which stands for that of every GPU, then on the source's as well.
  void between_gpus() {
    const Stream& source_stream = default_stream(cuda_device(shipment_.src.device()));
    prepare(false);
    if (packs_) {
      source_stream.wait(stream_);
      sent_.copy_(shipment_.src, {.stream = source_stream});
    }
    stream_.wait(source_stream);
    record_use(sent_, stream_);
    record_use(received_, stream_);
    check(kName, cudaMemcpyPeerAsync(TensorAccess::data(received_), device_of(stream_).index(),
                                     TensorAccess::data(sent_), device_of(source_stream).index(),
                                     bytes(), handle_of(stream_)));
    // Unlike Stream::wait this cannot fail, now that the destination may have been written.
    if (!packs_ && stream_.handle() == nullptr) Fence(stream_).hold_back(source_stream);
    if (unpacks_) shipment_.dst.copy_(received_, {.stream = stream_});
  }

 private:
  std::size_t bytes() const {
    return static_cast<std::size_t>(shipment_.src.numel() * element_size(shipment_.dtype));
  }

  // Whatever can be refused is refused here, before anything is written.
  void prepare(bool host_is_pinned) {
    if ((packs_ || unpacks_ || !host_is_pinned) && is_capturing(handle_of(stream_))) {
      fail(ErrorCode::Unsupported, kName, "a graph cannot capture this copy from ",
           shipment_.src.device(), " to ", shipment_.dst.device(),
           "; it must be non_blocking, from or to pinned memory, with one dtype and dense layout");
    }
    // Moved into place: g++ 12 leaks a const temporary here if assigning a copy of it throws.
    sent_ = packs_ ? staging(shipment_.src.device()) : Tensor(shipment_.src);
    received_ = unpacks_ ? staging(shipment_.dst.device()) : Tensor(shipment_.dst);
  }

  Tensor staging(Device device) const {
    std::shared_ptr<Allocator> allocator = allocator_for(kName, context_, device);
    if (!allocator && device.is_cpu() && bytes() <= kLargestPinnedStaging) {
      allocator = cu::pinned_allocator();
    }
    return make_tensor(kName, shipment_.dtype, shipment_.src.sizes(), shipment_.strides, device,
                       allocator, device == device_of(stream_) ? stream_ : Stream());
  }

  // A direction is not given: it would be undefined behaviour to get it wrong, as for mapped host
  // memory that was wrapped as a GPU's.
  void send() const {
    check(kName, cudaMemcpyAsync(TensorAccess::data(received_), TensorAccess::data(sent_), bytes(),
                                 cudaMemcpyDefault, handle_of(stream_)));
  }

  cudaError_t wait() const {
    const RelaxedCapture of_other_streams;
    return cudaStreamSynchronize(handle_of(stream_));
  }

  const Context& context_;
  const Stream& stream_;
  const DeviceGuard guard_;
  const Shipment shipment_;
  bool packs_;
  const bool unpacks_;
  Tensor sent_;
  Tensor received_;
};

}  // namespace

void transfer(const CopyPlan& plan, const Tensor& dst, const Tensor& src, const Context& context) {
  Transfer transfer(plan, dst, src, context);
  if (src.is_cpu()) return transfer.to_gpu();
  if (dst.is_cpu()) return transfer.to_host();
  transfer.between_gpus();
}

}  // namespace plait::detail::gpu
