#pragma once

// A tensor that carries its run's context, so that an operator can be written as a formula and
// still use the run's stream, threads and memory.

#include <plait/functional.h>

#include <concepts>

namespace plait::onnx {

using Unary = Tensor (*)(const Tensor&, const OpOptions&);
using Binary = Tensor (*)(const Operand&, const Operand&, const OpOptions&);

/// Its members are those of `Tensor`, and give terms.
class Term : public Tensor {
 public:
  Term(Tensor tensor, const OpOptions& options) : Tensor(std::move(tensor)), options_(&options) {}
  Term(const Term&);
  Term(Term&&) noexcept;
  Term& operator=(const Term&);
  Term& operator=(Term&&) noexcept;
  ~Term();

  Term with(Tensor other) const;
  Term map(Unary function) const;
  Term map(Binary function, const Operand& other) const;
  /// The same in place, for a term that nothing else views.
  Term update(Binary function, const Operand& other) const;
  /// For a condition.
  Term choose(const Operand& if_true, const Operand& if_false) const;
  Term clamp(const Operand& low, const Operand& high = {}) const;
  Term sum(const Dims& dims, bool keepdim = true) const;
  Term mean(const Dims& dims) const;
  Term to(ScalarType dtype) const;
  /// At least float32, for a formula of several steps that is to round once.
  Term widened() const;
  Term reshape(const Dims& sizes) const;
  /// With the axis `from` moved to `to`. Both count from 0.
  Term moved(std::int64_t from, std::int64_t to) const;
  /// A vector, along one axis of so many.
  Term along(std::int64_t axis, std::int64_t rank) const;
  /// With axes of size 1 in front, up to `rank`.
  Term with_rank(std::int64_t rank) const;

  Term permute(const Dims& dims) const;
  Term transpose(std::int64_t a, std::int64_t b) const;
  Term narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const;
  Term select(std::int64_t dim, std::int64_t index) const;
  Term unsqueeze(std::int64_t dim) const;
  Term expand(const Dims& sizes) const;

  const OpOptions& options() const { return *options_; }

 private:
  const OpOptions* options_;
};

Term combine(Binary function, const Operand& a, const Operand& b, const OpOptions& options);

// These match better than plait's own operators, which would drop the context.
#define PLAIT_OPERATOR(symbol, function)                                                      \
  template <class A, class B>                                                                 \
  requires std::derived_from<A, Tensor> || std::derived_from<B, Tensor> Term operator symbol( \
      const A& a, const B& b) {                                                               \
    if constexpr (std::same_as<A, Term>) {                                                    \
      return combine(function, a, b, a.options());                                            \
    } else {                                                                                  \
      return combine(function, a, b, b.options());                                            \
    }                                                                                         \
  }                                                                                           \
  void operator symbol(const Tensor&, const Tensor&) = delete;

PLAIT_OPERATOR(+, add)
PLAIT_OPERATOR(-, sub)
PLAIT_OPERATOR(*, mul)
PLAIT_OPERATOR(/, div)
PLAIT_OPERATOR(&, bitwise_and)
PLAIT_OPERATOR(|, bitwise_or)
PLAIT_OPERATOR(<, lt)
PLAIT_OPERATOR(<=, le)
PLAIT_OPERATOR(>, gt)
PLAIT_OPERATOR(>=, ge)
#undef PLAIT_OPERATOR

/// Of `sizes`, the entries from `first` up to `last`.
Dims part(const Dims& sizes, std::int64_t first, std::int64_t last = kMaxRank);
Dims joined(std::initializer_list<Dims> parts);
Dims with_size(Dims sizes, std::int64_t axis, std::int64_t size);
/// The numbers from `first` up to `last`.
Dims counting(std::int64_t first, std::int64_t last);
/// Throws if no tensor can have these sizes.
std::int64_t product(const Dims& sizes);
bool broadcasts_to(const Tensor& x, const Dims& sizes);
/// Whether `plait::nn` takes it.
bool is_nn_float(const Tensor& x);

}  // namespace plait::onnx
