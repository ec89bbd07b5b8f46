#pragma once

// How the logits of a step reach the samplers, which run on the host.

#include "generate/model.h"

namespace plait::models {

/// What a sampler chooses from: all the logits, or the likeliest of each stretch of ids.
struct Shortlist {
  TokenId id_of(TokenId chosen) const;

  /// On the CPU.
  Tensor logits;
  /// Where each lies in its stretch; null if all are there.
  const std::int64_t* places = nullptr;
};

class Readback {
 public:
  Readback(const LoadedModel& model, std::int64_t rows, const GenerateOptions& options,
           const Context& context);

  /// Runs the jobs, which have one output each, and waits once for what their samplers need.
  void run(ForwardPass& pass, std::span<const ForwardPass::Job> jobs, const Progress& progress);
  Shortlist operator[](std::int64_t job) const;

 private:
  void send(std::int64_t rows, const Context& context) const;

  const Context& context_;
  Tensor logits_;
  /// Only for shortlists: the logits again, as [rows, stretches, length], and the host's places.
  Tensor stretches_, places_;
  Tensor on_host_;
};

}  // namespace plait::models
