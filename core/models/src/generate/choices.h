#pragma once

// Sampling for some texts at once, a row each, on the device that has their logits.

#include <plait/models/generation.h>
#include <plait/nn/sample.h>
#include <plait/ops/generate.h>

namespace plait::models {

/// Throws if one is out of its range.
nn::SampleOptions sample_options(const GenerateOptions& options);

class Choices {
 public:
  /// `logits` is float32 [rows, V], which the caller fills for each step.
  Choices(const nn::SampleOptions& options, const Tensor& logits, const Context& context);

  void start(std::int64_t row, TokenIds prompt, std::optional<std::uint64_t> seed,
             const Context& context);
  void move(std::int64_t from, std::int64_t to, const Context& context);

  // A step, for the first `rows`. A graph may hold what `enqueue` does.
  void draw(std::int64_t rows);
  void enqueue(std::int64_t rows, const Context& context) const;
  void wait(const Context& context) const;
  TokenId chosen(std::int64_t row, const Context& context) const;

  /// float32 [rows, V] on the CPU.
  Tensor probabilities(const Context& context) const;

 private:
  nn::SampleOptions options_;
  Tensor logits_;
  std::vector<Generator> generators_;
  /// On the device, and on the host. For the CPU they are the same.
  Tensor draws_, ids_, host_draws_, host_ids_;
};

/// `tensor` if it is on the CPU, and else pinned memory of its kind.
Tensor host_twin(const Tensor& tensor);

}  // namespace plait::models
