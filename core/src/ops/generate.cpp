#include "core/src/ops/generate.h"

#include <plait/ops/generate.h>

#include <cmath>
#include <limits>

#include "core/src/base/float_environment.h"
#include "core/src/ops/operation.h"

namespace plait {
namespace {

using detail::Generated;
using detail::GeneratePlan;
using detail::Operation;
using detail::Reduction;
using detail::Temporary;

/// The same call with a new tensor for its `out`.
OpOptions into_new(const char* name, const Dims& sizes, const TensorOptions& options,
                   ScalarType usual = kFloat32) {
  detail::checked_numel(name, sizes);
  TensorOptions typed = options;
  typed.dtype = options.dtype.value_or(usual);
  return {.context = {.stream = options.stream}, .out = empty(sizes, typed)};
}

/// A factory's call, whose result has the dtype of `out` if there is one.
class Making : public Operation {
 public:
  Making(const char* name, const OpOptions& options, detail::DtypeSet accepted,
         ScalarType usual = kFloat32)
      : Operation(name, options.context),
        dtype(options.out.defined() ? options.out.dtype() : usual),
        out_(options.out) {
    if (!accepted.has(dtype)) fail(ErrorCode::Unsupported, name, "cannot make values of ", dtype);
  }

  /// Each element takes one counter of `generator`, which may be null.
  Tensor produce(const Dims& sizes, GeneratePlan plan, Generator* generator = nullptr) {
    return Operation::produce(out_, {dtype, sizes}, [&](const Tensor& out) {
      write_dense(out, dtype, [&](const Tensor& dense) {
        if (generator != nullptr) plan = drawn(plan, *generator, dense);
        generate(name(), plan, dense, context());
      });
    });
  }

  static GeneratePlan drawn(GeneratePlan plan, Generator& generator, const Tensor& out) {
    plan.seed = generator.seed();
    plan.counter = generator.advance(out.numel());
    return plan;
  }

  const ScalarType dtype;

 private:
  const Tensor& out_;
};

[[gnu::noinline]] double step_between(double start, double end, std::int64_t steps) {
  const auto count = static_cast<double>(std::max<std::int64_t>(steps - 1, 1));
  return std::isfinite(end - start) ? (end - start) / count : end / count - start / count;
}

void check_weights(const Operation& call, const Tensor& weights, std::int64_t needed) {
  if (weights.numel() == 0 || !call.can_wait()) return;
  const ScalarType type = detail::compute_type(weights.dtype());
  for (const Reduction extreme : {Reduction::Smallest, Reduction::Largest}) {
    const auto weight = call.total(extreme, type, weights).to<double>();
    if (!(weight >= 0 && std::isfinite(weight))) {
      call.refuse("the weights ", weights, " must be finite and not negative, but one is ", weight);
    }
  }
  const Temporary counts(call, kInt64, detail::with_size(weights.sizes(), -1, 1));
  call.reduce(Reduction::Sum, kBool, *counts, weights, call.axes(weights, -1));
  const auto fewest = call.total(Reduction::Smallest, kInt64, *counts).to<std::int64_t>();
  if (fewest < needed) {
    call.refuse("a row of ", weights, " has ", fewest, " weights above 0, but needs ", needed);
  }
}

}  // namespace

Tensor eye(std::int64_t rows, std::int64_t columns, const OpOptions& options) {
  Making call("eye", options, detail::kNumbers);
  return call.Operation::produce(
      options.out, {call.dtype, {rows, columns}}, [&](const Tensor& out) {
        const std::int64_t length = std::min(rows, columns);
        const Tensor diagonal =
            out.as_strided(length, length > 1 ? out.stride(0) + out.stride(1) : 0);
        out.zero_(call.context());
        diagonal.fill_(1, call.context());
      });
}

Tensor linspace(double start, double end, std::int64_t steps, const OpOptions& options) {
  Making call("linspace", options, detail::kNumbers);
  if (!std::isfinite(start) || !std::isfinite(end)) {
    call.refuse("the ends must be finite, not ", start, " and ", end);
  }
  ComplexDouble element;
  for (const double value : {start, end}) Scalar(value).store(call.dtype, &element, call.name());
  const detail::DefaultFloatEnvironment environment;
  return call.produce(steps, {.kind = Generated::Floats,
                              .type = kFloat64,
                              .start = start,
                              .step = steps > 2 ? step_between(start, end, steps) : 0,
                              .end = end,
                              .counted_from_start = std::max<std::int64_t>(steps / 2, 1)});
}

Tensor rand(const Dims& sizes, Generator& generator, const OpOptions& options) {
  Making call("rand", options, detail::kFloats);
  const int digits =
      dispatch_floating(call.dtype, []<class T>() { return std::numeric_limits<T>::digits; });
  return call.produce(
      sizes,
      {.kind = Generated::Uniform, .type = detail::compute_type(call.dtype), .digits = digits},
      &generator);
}

Tensor randn(const Dims& sizes, Generator& generator, const OpOptions& options) {
  Making call("randn", options, detail::kFloats);
  return call.produce(sizes, {.kind = Generated::Normal, .type = detail::compute_type(call.dtype)},
                      &generator);
}

Tensor randint(std::int64_t low, std::int64_t high, const Dims& sizes, Generator& generator,
               const OpOptions& options) {
  Making call("randint", options, detail::kReals, kInt64);
  if (low >= high) call.refuse("there is no integer from ", low, " to below ", high);
  // Of floats, the ends' neighbours tell whether all between are held.
  for (const std::int64_t value :
       {low, std::min(low + 1, high - 1), std::max(high - 2, low), high - 1}) {
    double element = 0;
    Scalar(value).store(call.dtype, &element, call.name());
    if (Scalar::load(call.dtype, &element) != value) {
      fail(ErrorCode::OutOfRange, call.name(), call.dtype, " cannot hold ", value);
    }
  }
  const auto first = static_cast<std::uint64_t>(low);
  return call.produce(sizes,
                      {.kind = Generated::UniformIntegers,
                       .type = kInt64,
                       .first = first,
                       .stride = static_cast<std::uint64_t>(high) - first},
                      &generator);
}

Tensor multinomial(const Tensor& weights, std::int64_t samples, bool replacement,
                   Generator& generator, const OpOptions& options) {
  Operation call("multinomial", options.context);
  call.input("weights", weights, detail::kFloats);
  call.rank("weights", weights, 1, kMaxRank, "[.., categories]");
  const std::int64_t categories = weights.size(-1);
  if (samples < 0 || categories == 0 || (!replacement && samples > categories)) {
    call.refuse("cannot draw ", samples, " samples from ", weights,
                replacement ? "" : " without replacement");
  }
  check_weights(call, weights, replacement ? 1 : samples);
  const detail::ResultSpec spec = {kInt64, detail::with_size(weights.sizes(), -1, samples), nullptr,
                                   detail::ResultSpec::kRequired};
  return call.produce(options.out, spec, [&](const Tensor& out) {
    // With the largest of each row at 1, nothing below overflows.
    const Temporary peaks(call, kFloat64, detail::with_size(weights.sizes(), -1, 1));
    const Temporary wide(call, kFloat64, weights.sizes());
    call.reduce(Reduction::Largest, detail::compute_type(weights.dtype()), *peaks, weights,
                call.axes(weights, -1));
    call.map(detail::ElementwiseOp::Div, kFloat64, *wide, {weights, *peaks});
    if (!replacement && samples > 1) {  // a race, in which a heavier category tends to be faster
      const Temporary times(call, kFloat64, weights.sizes());
      generate(call.name(), Making::drawn({Generated::Exponential, kFloat64}, generator, *times),
               *times, call.context());
      call.map(detail::ElementwiseOp::Div, kFloat64, *wide, {*wide, *times});
      call.map(detail::ElementwiseOp::Eq, kFloat64, *times,
               {weights, 0});  // these come last even if others underflow
      call.map(detail::ElementwiseOp::Sub, kFloat64, *wide, {*wide, *times});
      return call.sort(out, *wide, out.dim() - 1, true);
    }
    std::byte* const sums = detail::TensorAccess::data(*wide);
    call.run(detail::ScanPlan{kFloat64, sums, sums, weights.numel() / categories, categories, 1},
             {&*wide});
    call.write_dense(out, kInt64, [&](const Tensor& dense) {
      const GeneratePlan plan = {.kind = Generated::Categorical,
                                 .type = kInt64,
                                 .running_sums = wide->data_ptr<double>(),
                                 .categories = categories,
                                 .samples = samples};
      generate(call.name(), Making::drawn(plan, generator, dense), dense, call.context(), *wide);
    });
  });
}

Tensor eye(std::int64_t rows, const TensorOptions& options) { return eye(rows, rows, options); }

Tensor eye(std::int64_t rows, std::int64_t columns, const TensorOptions& options) {
  return eye(rows, columns, into_new("eye", {rows, columns}, options));
}

Tensor linspace(double start, double end, std::int64_t steps, const TensorOptions& options) {
  return linspace(start, end, steps, into_new("linspace", steps, options));
}

Tensor rand(const Dims& sizes, Generator& generator, const TensorOptions& options) {
  return rand(sizes, generator, into_new("rand", sizes, options));
}

Tensor randn(const Dims& sizes, Generator& generator, const TensorOptions& options) {
  return randn(sizes, generator, into_new("randn", sizes, options));
}

Tensor randint(std::int64_t low, std::int64_t high, const Dims& sizes, Generator& generator,
               const TensorOptions& options) {
  return randint(low, high, sizes, generator, into_new("randint", sizes, options, kInt64));
}

}  // namespace plait
