// A decoding step on a GPU as one launch. It is the same forward pass, captured with the positions
// left on the device: they say where a key goes in the cache, and mask the keys after it.

#include <plait/factories.h>
#include <plait/ops/elementwise.h>

#include <algorithm>
#include <bit>

#include "cancellation.h"
#include "decoder/decoder.h"

namespace plait::models {
namespace {

// Products of more rows go to cuBLAS, but not in a graph.
constexpr std::int64_t kMostSequences = 8;
// Below this, masked keys cost less than capturing again.
constexpr std::int64_t kLeastReach = 256;

bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.data_ptr() == b.data_ptr() && a.sizes() == b.sizes() && a.strides() == b.strides();
}

}  // namespace

std::int64_t ForwardPass::Piece::reach() const {
  const auto rounded = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(position + count));
  return std::min(std::max(rounded, kLeastReach), cache->layers[0].size(1));
}

/// Gives false, and has done nothing, if the pieces are to be run one call at a time.
bool ForwardPass::replay(const Tensor& logits, const Sequel& sequel) {
  if (inputs_.is_cpu()) return false;
  const std::int64_t rows = std::ssize(pieces_);
  Step step = {{logits, inputs_}};
  for (const Piece& piece : pieces_) {
    if (rows > kMostSequences || piece.count != 1 || piece.outputs != 1) {
      forget_step();
      return false;
    }
    std::ranges::copy(piece.cache->layers, std::back_inserter(step.tensors));
    step.sequences.emplace_back(piece.cache->is_long, piece.reach());
  }
  if (step.sequences != step_.sequences ||
      !std::ranges::equal(step.tensors, step_.tensors, is_same_view)) {
    step_ = std::move(step);
    return false;
  }
  check_cancelled("feed", context_);
  if (!step_.graph.defined()) {
    const auto work = [&](const Context& context) {
      ForwardPass captured(decoder_, context);
      captured.pieces_ = pieces_;
      captured.reserve(rows);
      captured.inputs_ = inputs_;
      captured.positions_ = inputs_[1].to(kInt64, context);
      captured.run_pieces(logits);
      if (sequel) sequel(context);
    };
    step_.graph =
        Graph::capture(CudaDevice(decoder_.device.index().value_or(0)), work, context_.stream);
  }
  step_.graph.launch();
  return true;
}

Tensor ForwardPass::keys_shown(const Piece& piece, const nn::AttentionOptions& options) {
  const std::int64_t reach = piece.reach();
  const std::int64_t window = std::min(options.sliding_window.value_or(reach), reach);
  Tensor& mask = masks_[{piece.row, window}];
  if (mask.defined()) return mask;
  const Tensor position = positions_[piece.row];
  const Tensor places =
      arange(reach, {.dtype = kInt64, .device = decoder_.device, .stream = context_.stream});
  mask = le(places, position, {context_});
  if (window < reach)
    logical_and(mask, gt(places, sub(position, window, {context_}), {context_}), {context_, mask});
  return mask;
}

}  // namespace plait::models
