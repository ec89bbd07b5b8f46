#include <plait/factories.h>
#include <plait/ops/elementwise.h>
#include <plait/ops/index.h>

#include <algorithm>
#include <cmath>

#include "cancellation.h"
#include "decoder/decoder.h"

namespace plait::models {
namespace {

// A long prompt goes through in pieces, so that the buffers stay small.
constexpr std::int64_t kMostRows = 256;

}  // namespace

void ForwardPass::run(std::span<const Job> jobs, const Tensor& logits, const Progress& progress,
                      const Sequel& sequel) {
  std::int64_t total = 0;
  for (const Job& job : jobs) {
    Cache& cache = *job.cache;
    const bool is_long = std::ssize(cache.ids) > decoder_.longest_short;
    if (std::exchange(cache.is_long, is_long) != is_long) cache.computed = 0;
    if (!cache.layers.empty() && cache.layers[0].defined() &&
        cache.layers[0].size(1) < std::ssize(cache.ids))
      forget_step();
    cache.reserve(decoder_, std::ssize(cache.ids), context_);
    total += std::ssize(cache.ids) - cache.computed;
  }
  reserve(std::min(total, kMostRows));

  std::int64_t outputs_done = 0;
  for (std::int64_t done = 0; done < total;) {
    pieces_.clear();
    std::int64_t rows = 0;
    std::int64_t outputs = 0;
    for (const auto& [cache, wanted] : jobs) {
      const std::int64_t left = std::ssize(cache->ids) - cache->computed;
      const std::int64_t count = std::min(left, kMostRows - rows);
      if (count == 0) continue;
      pieces_.push_back({cache, cache->computed, count, rows,
                         std::clamp<std::int64_t>(wanted - (left - count), 0, count)});
      rows += count;
      outputs += pieces_.back().outputs;
    }
    send_inputs();
    if (rows < total || !replay(logits, sequel)) {
      run_pieces(logits.narrow(0, outputs_done, outputs));
      if (sequel && done + rows == total) sequel(context_);
    }
    for (const Piece& piece : pieces_) piece.cache->computed += piece.count;
    outputs_done += outputs;
    done += rows;
    if (progress) progress(done, total);
  }
}

void ForwardPass::reserve(std::int64_t rows) {
  if (hidden_.defined() && hidden_.size(0) >= rows) return;
  const auto buffer = [&](const Dims& sizes, ScalarType dtype = kFloat32) {
    return empty(sizes, {.dtype = dtype,
                         .device = decoder_.device,
                         .allocator = context_.allocator,
                         .stream = context_.stream});
  };
  inputs_ = buffer({2, rows}, kInt32);
  host_inputs_ = inputs_.is_cpu() ? inputs_ : empty({2, rows}, {.dtype = kInt32});
  stream_ = buffer({rows, model_.width});
  branch_ = buffer({rows, model_.width});
  projected_ = buffer({rows, (model_.heads + 2 * model_.groups) * model_.head_size});
  attended_ = buffer({rows, model_.heads * model_.head_size});
  hidden_ = buffer({rows, decoder_.blocks[0].up.weight.size(0)});
}

void ForwardPass::run_pieces(const Tensor& logits) {
  Tensor x = embed();
  for (std::size_t layer = 0; layer < decoder_.blocks.size(); ++layer) {
    check_cancelled("feed", context_);
    const Decoder::Block& block = decoder_.blocks[layer];
    project(block, x);
    x = attend(layer, x);
    if (x.size(0) == 0) return;
    add_branch(x, block.merge, attended_.narrow(0, 0, x.size(0)), block.after_attention);
    feed_forward(block, x);
  }
  decoder_.final_norm(x, x, context_);
  nn::linear(logits, x, decoder_.head, {.precision = decoder_.precision}, context_);
  if (model_.logit_cap == 0) return;
  const OpOptions in_place = {context_, logits};
  mul(tanh(mul(logits, 1 / model_.logit_cap, in_place), in_place), model_.logit_cap, in_place);
}

void ForwardPass::send_inputs() {
  const auto inputs = host_inputs_.mutable_accessor<TokenId, 2>();
  for (const Piece& piece : pieces_) {
    for (std::int64_t i = 0; i < piece.count; ++i) {
      inputs(0, piece.row + i) = piece.cache->ids[piece.position + i];
      inputs(1, piece.row + i) = static_cast<TokenId>(piece.position + i);
    }
  }
  if (!inputs_.is_cpu())
    inputs_.copy_(host_inputs_, {.stream = context_.stream, .non_blocking = true});
}

Tensor ForwardPass::embed() {
  const std::int64_t rows = pieces_.back().row + pieces_.back().count;
  Tensor x = stream_.narrow(0, 0, rows);
  nn::embedding(x, decoder_.tokens, inputs_[0].narrow(0, 0, rows), context_);
  if (model_.family->is_gemma) mul(x, std::sqrt(model_.width), {context_, x});
  if (decoder_.positions.defined()) {
    const Tensor placed = branch_.narrow(0, 0, rows);
    nn::embedding(placed, decoder_.positions, inputs_[1].narrow(0, 0, rows), context_);
    nn::add(x, x, placed, context_);
  }
  return x;
}

void ForwardPass::project(const Decoder::Block& block, const Tensor& x) {
  const Tensor branch = branch_.narrow(0, 0, x.size(0));
  const Tensor projected = projected_.narrow(0, 0, x.size(0));
  block.attention_norm(branch, x, context_);
  std::int64_t column = 0;
  for (const Linear& projection : block.projections) {
    const std::int64_t columns = projection.weight.size(0);
    projection(projected.narrow(1, column, columns), branch, {.precision = decoder_.precision},
               context_);
    column += columns;
  }
  if (!model_.family->norms_heads) return;
  const Tensor heads = split_heads(projected, model_.head_size);
  const Tensor queries = heads.narrow(0, 0, model_.heads);
  const Tensor keys = heads.narrow(0, model_.heads, model_.groups);
  block.query_norm(queries, queries, context_);
  block.key_norm(keys, keys, context_);
}

/// Adds the piece's keys and values to its cache, and gives the part of that to attend to.
Tensor ForwardPass::cached_with(const Piece& piece, std::size_t layer, const Tensor& entries) {
  const Tensor& whole = piece.cache->layers[layer];
  if (positions_.defined()) {
    scatter(whole, 1, positions_[piece.row].expand(entries.sizes()), entries, {context_, whole});
    return whole.narrow(1, 0, piece.reach());
  }
  whole.narrow(1, piece.position, piece.count).copy_(entries, context_);
  return whole.narrow(1, 0, piece.position + piece.count);
}

/// Gives the rows of `x` that go on. After the last layer's keys, only the outputs are needed.
Tensor ForwardPass::attend(std::size_t layer, const Tensor& x) {
  const Decoder::Block& block = decoder_.blocks[layer];
  const std::int64_t groups = model_.groups;
  std::int64_t row = 0;
  for (const Piece& piece : pieces_) {
    const Tensor heads =
        split_heads(projected_.narrow(0, piece.row, piece.count), model_.head_size);
    if (model_.rotated > 0) {
      const Tensor turned = heads.narrow(0, 0, model_.heads + groups).narrow(2, 0, model_.rotated);
      nn::rope(turned, turned, inputs_[1].narrow(0, piece.row, piece.count),
               block.ropes[piece.cache->is_long ? 1 : 0], context_);
    }
    const Tensor cached = cached_with(piece, layer, heads.narrow(0, model_.heads, 2 * groups));

    const std::int64_t kept = layer + 1 < decoder_.blocks.size() ? piece.count : piece.outputs;
    if (kept == 0) continue;
    nn::AttentionOptions options = block.attention;
    if (positions_.defined()) {
      options.key_mask = keys_shown(piece, options);
      options.sliding_window.reset();
    }
    nn::attention(split_heads(attended_.narrow(0, row, kept), model_.head_size),
                  heads.narrow(0, 0, model_.heads).narrow(1, piece.count - kept, kept),
                  cached.narrow(0, 0, groups), cached.narrow(0, groups, groups), options, context_);
    const std::int64_t first = piece.row + piece.count - kept;
    if (first != row) x.narrow(0, row, kept).copy_(x.narrow(0, first, kept), context_);
    row += kept;
  }
  return x.narrow(0, 0, row);
}

void ForwardPass::feed_forward(const Decoder::Block& block, const Tensor& x) {
  const Precision precision = decoder_.precision;
  const Tensor branch = branch_.narrow(0, 0, x.size(0));
  const Tensor whole = hidden_.narrow(0, 0, x.size(0));
  const Tensor hidden = whole.narrow(1, 0, model_.inner);
  block.mlp_norm(branch, x, context_);
  if (block.gate.weight.defined()) {
    block.gate(hidden, branch, {.activation = model_.activation, .precision = precision}, context_);
    block.up(hidden, branch, {.multiplier = hidden, .precision = precision}, context_);
  } else if (model_.family->fuses_gate) {
    block.up(whole, branch, {.precision = precision}, context_);
    nn::silu(hidden, hidden, context_);
    nn::mul(hidden, hidden, whole.narrow(1, model_.inner, model_.inner), context_);
  } else {
    block.up(hidden, branch, {.activation = model_.activation, .precision = precision}, context_);
  }
  add_branch(x, block.down, hidden, block.after_mlp);
}

void ForwardPass::add_branch(const Tensor& x, const Linear& layer, const Tensor& input,
                             const Norm& norm) {
  if (!norm.weight.defined()) {
    return layer(x, input, {.residual = x, .precision = decoder_.precision}, context_);
  }
  const Tensor branch = branch_.narrow(0, 0, x.size(0));
  layer(branch, input, {.precision = decoder_.precision}, context_);
  norm(branch, branch, context_);
  nn::add(x, x, branch, context_);
}

}  // namespace plait::models
