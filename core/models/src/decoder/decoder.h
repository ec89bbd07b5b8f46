#pragma once

// The forward pass of every family, for any number of sequences at once.

#include <plait/graph.h>
#include <plait/models/tokenizer.h>

#include <array>
#include <map>

#include "checkpoint.h"
#include "decoder/cache.h"
#include "decoder/description.h"
#include "layers.h"

namespace plait::models {

/// Immutable.
struct Decoder {
  struct Block {
    /// Those that a family lacks are undefined.
    Norm attention_norm, query_norm, key_norm, after_attention, mlp_norm, after_mlp;
    /// One after another, their results are the queries, the keys and the values.
    std::vector<Linear> projections;
    Linear merge, gate, up, down;
    nn::AttentionOptions attention;
    /// The second is for a sequence of more than `longest_short` tokens.
    nn::RopeOptions ropes[2];
  };

  explicit Decoder(Checkpoint& checkpoint);

  DecoderDescription model;
  Device device = Device::cpu();
  Precision precision = Precision::Exact;
  std::int64_t longest_short = INT64_MAX;
  nn::Weight tokens, positions, head;
  std::vector<Block> blocks;
  Norm final_norm;
};

/// Told how many of a pass's tokens are done, and how many there are.
using Progress = std::function<void(std::int64_t done, std::int64_t total)>;

/// The buffers of a pass, which grow with use.
class ForwardPass {
 public:
  struct Job {
    Cache* cache;
    /// How many of its last ids, none of them yet computed, to give logits for.
    std::int64_t outputs;
  };

  ForwardPass(const Decoder& decoder, const Context& context)
      : decoder_(decoder), model_(decoder.model), context_(context) {}

  /// More work for the GPU, after the logits. For one tensor of logits it is always the same.
  using Sequel = std::function<void(const Context&)>;

  /// Computes what each cache lacks. `logits` has a row for each output, in order.
  void run(std::span<const Job> jobs, const Tensor& logits, const Progress& progress = {},
           const Sequel& sequel = {});
  /// On a GPU it keeps the caches of its latest step. Call this before one of them grows.
  void forget_step() { step_ = {}; }

 private:
  /// Some adjacent tokens of a sequence, and their place among the rows of the buffers.
  struct Piece {
    Cache* cache;
    std::int64_t position, count, row, outputs;

    /// How many keys a graph attends to: all that the piece needs, and room for later steps.
    std::int64_t reach() const;
  };

  /// On a GPU, a pass that adds one token to each sequence. It is captured when it comes twice
  /// running.
  struct Step {
    /// What its graph is bound to: these tensors, and for each sequence its rope and its reach.
    std::vector<Tensor> tensors = {};
    std::vector<std::pair<bool, std::int64_t>> sequences = {};
    Graph graph = {};
  };

  void reserve(std::int64_t rows);
  void send_inputs();
  bool replay(const Tensor& logits, const Sequel& sequel);
  Tensor cached_with(const Piece& piece, std::size_t layer, const Tensor& entries);
  Tensor keys_shown(const Piece& piece, const nn::AttentionOptions& options);
  void run_pieces(const Tensor& logits);
  Tensor embed();
  void project(const Decoder::Block& block, const Tensor& x);
  Tensor attend(std::size_t layer, const Tensor& x);
  void feed_forward(const Decoder::Block& block, const Tensor& x);
  void add_branch(const Tensor& x, const Linear& layer, const Tensor& input, const Norm& norm);

  const Decoder& decoder_;
  const DecoderDescription& model_;
  const Context& context_;
  std::vector<Piece> pieces_;
  /// The ids in one row and their positions in another: on the CPU, and on the device.
  Tensor host_inputs_, inputs_;
  Tensor stream_, branch_, projected_, attended_, hidden_;
  Step step_;
  /// Only in the pass that a graph captures, where the host must not use what it knows of
  /// positions: those, as int64, and the masks made from them, by row and by window.
  Tensor positions_;
  std::map<std::array<std::int64_t, 2>, Tensor> masks_;
};

}  // namespace plait::models
