#include "matrix.h"

namespace plait::onnx {
namespace {

enum Input {
  kX,
  kW,
  kR,
  kBias,
  kLengths,
  kFirstHidden,
  kFirstCell,
  kPeepholes,
  kScaleOfW,
  kZeroOfW,
  kScaleOfR,
  kZeroOfR
};

/// One direction's. A GRU has the recurrent weights of its candidate apart from those of its gates.
struct Weights {
  Matrix of_input, of_hidden;
  std::optional<Matrix> of_candidate;
  std::int64_t size;
};

std::int64_t gates_of(const Call& c) {
  return c.node.op->is("RNN") ? 1 : c.node.op->is("GRU") ? 3 : 4;
}

/// [directions, gates * size, inputs]. Codes have the last two axes the other way round.
Term matrices(const Call& c, Input values, Input scale, Input zero_point) {
  if (!c.has(scale)) return c[values];
  const auto by_row = [&](Input input) { return c[input].reshape({c[values].size(0), -1, 1}); };
  return centred(c[values].transpose(1, 2), by_row(zero_point), 0, kFloat32) * by_row(scale);
}

std::any prepare_weights(Call& c) {
  const std::int64_t directions =
      c.choice("direction", {"forward", "reverse", "bidirectional"}) == 2 ? 2 : 1;
  const Term w = matrices(c, kW, kScaleOfW, kZeroOfW);
  const Term r = matrices(c, kR, kScaleOfR, kZeroOfR);
  const std::int64_t size = c.positive("hidden_size", r.size(-1));
  const std::int64_t gates = gates_of(c);
  expect_sizes(w, {directions, gates * size, w.size(-1)});
  expect_sizes(r, {directions, gates * size, size});
  std::vector<Weights> weights;
  for (std::int64_t d = 0; d < directions; ++d) {
    const Term hidden = r.select(0, d).transpose(0, 1);
    weights.push_back({Matrix(c, w.select(0, d).transpose(0, 1)),
                       Matrix(c, gates == 3 ? hidden.narrow(1, 0, 2 * size) : hidden), std::nullopt,
                       size});
    if (gates == 3) weights.back().of_candidate.emplace(c, hidden.narrow(1, 2 * size, size));
  }
  return weights;
}

using Function = std::function<Term(const Term&)>;

/// For all directions. Each that takes an alpha or a beta takes the next of its list.
std::vector<Function> functions_of(const Call& c, std::size_t directions) {
  std::vector<std::string> names(gates_of(c) == 4 ? 3 : gates_of(c) == 3 ? 2 : 1, "Tanh");
  if (names.size() > 1) names[0] = "Sigmoid";
  const std::size_t count = names.size() * directions;
  if (c.given("activations")) names = c.node.find("activations")->strings;
  if (names.size() < count && (c.given("activations") || names.empty()))
    refuse("needs ", count, " activations");
  std::size_t taken[2] = {};
  const auto next = [&](int list, double otherwise) -> double {
    const Attribute* const values = c.node.find(list == 0 ? "activation_alpha" : "activation_beta");
    return values != nullptr && taken[list] < values->floats.size() ? values->floats[taken[list]++]
                                                                    : otherwise;
  };
  std::vector<Function> functions;
  for (std::size_t i = 0; i < count; ++i) {
    std::string name = names[i % names.size()];
    for (char& letter : name) letter |= ' ';
    const bool has_beta = name == "affine" || name == "scaledtanh" || name == "hardsigmoid";
    const bool has_alpha =
        has_beta || name == "leakyrelu" || name == "thresholdedrelu" || name == "elu";
    const double a = has_alpha ? next(0, name == "leakyrelu"     ? 0.01
                                         : name == "hardsigmoid" ? 0.2
                                                                 : 1)
                               : 0;
    const double b = has_beta ? next(1, name == "hardsigmoid" ? 0.5 : name == "affine" ? 0 : 1) : 0;
    using Formula = Term (*)(const Term&, double, double);
    static constexpr std::pair<std::string_view, Formula> kFormulas[] = {
        {"sigmoid", [](const Term& x, double, double) { return x.map(sigmoid); }},
        {"tanh", [](const Term& x, double, double) { return x.map(tanh); }},
        {"relu", [](const Term& x, double, double) { return x.clamp(0); }},
        {"affine", [](const Term& x, double alpha, double beta) { return x * alpha + beta; }},
        {"leakyrelu",
         [](const Term& x, double alpha, double) { return (x > 0).choose(x, x * alpha); }},
        {"thresholdedrelu",
         [](const Term& x, double alpha, double) { return (x > alpha).choose(x, 0); }},
        {"scaledtanh",
         [](const Term& x, double alpha, double beta) { return (x * beta).map(tanh) * alpha; }},
        {"hardsigmoid", hard_sigmoid},
        {"elu", [](const Term& x, double alpha, double) { return elu(x, alpha); }},
        {"softsign", [](const Term& x, double, double) { return x / (x.map(abs) + 1); }},
        {"softplus", [](const Term& x, double, double) { return softplus(x); }}};
    const auto* const found =
        std::ranges::find(kFormulas, name, [](const auto& entry) { return entry.first; });
    if (found == std::end(kFormulas))
      unsupported("the activation ", quote(names[i % names.size()]));
    functions.emplace_back([=](const Term& x) { return found->second(x, a, b); });
  }
  return functions;
}

/// One direction of one node.
struct Cell {
  Term gate(const Term& x, std::int64_t i, std::int64_t count = 1) const {
    return x.narrow(-1, i * weights.size, count * weights.size);
  }

  Term apply(int function, const Term& x) const {
    if (!c.given("clip")) return functions[function](x);
    return functions[function](x.clamp(-c.real("clip", 0), c.real("clip", 0)));
  }

  /// `x` has been multiplied by its weights.
  void step_lstm(const Term& x) {
    const Term sums = weights.of_hidden.times(c, hidden, {.residual = x});
    const Term candidate = apply(1, gate(sums, 3));
    const bool is_coupled = c.flag("input_forget");
    if (!peepholes.defined() && !is_coupled) {
      const Term gates = apply(0, gate(sums, 0, 3));
      cell = gate(gates, 2) * cell + gate(gates, 0) * candidate;
      hidden = gate(gates, 1) * functions[2](cell);
      return;
    }
    const auto opened = [&](std::int64_t i) {
      return apply(0,
                   peepholes.defined() ? gate(sums, i) + gate(peepholes, i) * cell : gate(sums, i));
    };
    const Term input = opened(0);
    cell = (is_coupled ? 1 - input : opened(2)) * cell + input * candidate;
    hidden = opened(1) * functions[2](cell);
  }

  void step_gru(const Term& x, const Matrix& of_candidate) {
    const Term gates =
        apply(0, weights.of_hidden.times(
                     c, hidden, {.bias = gate(hidden_bias, 0, 2), .residual = gate(x, 0, 2)}));
    const nn::LinearOptions biased = {.bias = gate(hidden_bias, 2)};
    const Term recalled = c.flag("linear_before_reset")
                              ? of_candidate.times(c, hidden, biased) * gate(gates, 1)
                              : of_candidate.times(c, hidden * gate(gates, 1), biased);
    const Term candidate = apply(1, gate(x, 2) + recalled);
    hidden = candidate + gate(gates, 0) * (hidden - candidate);
  }

  void step(const Term& x) {
    if (cell.defined()) return step_lstm(x);
    if (weights.of_candidate) return step_gru(x, *weights.of_candidate);
    hidden = apply(0, weights.of_hidden.times(c, hidden, {.residual = x}));
  }

  const Call& c;
  const Weights& weights;
  const Function* functions;
  Term hidden_bias, peepholes, hidden, cell;
};

Tensor recurrence(Call& c) {
  const auto& all = c.prepared<std::vector<Weights>>();
  const std::int64_t directions = std::ssize(all);
  const std::int64_t size = all[0].size;
  const std::int64_t gates = gates_of(c);
  const bool is_batch_first = c.flag("layout");
  const auto time_first = [&](const Term& x) { return is_batch_first ? x.transpose(0, 1) : x; };
  expect_rank(c.placed(kX), 3, 3);
  const Term x = time_first(c[kX]);
  const std::int64_t steps = x.size(0);
  const Dims state_sizes = {directions, x.size(1), size};
  const auto state = [&](Input input) {
    Term values = c.full(state_sizes, 0, x.dtype());
    if (c.has(input)) values.copy_(time_first(c[input]), c.context);
    return values;
  };
  const Term hiddens = state(kFirstHidden);
  const Term cells = gates == 4 ? state(kFirstCell) : c({});
  const Term biases = c.has(kBias) ? c[kBias].reshape({directions, 2, gates * size})
                                   : c.full({directions, 2, gates * size}, 0, x.dtype());
  const std::vector<Function> functions = functions_of(c, directions);
  const Ints lengths = c.ints(kLengths);
  if (c.has(kLengths)) expect_sizes(c.placed(kLengths), x.size(1));
  const std::int64_t shortest = lengths.empty() ? steps : std::ranges::min(lengths);
  const Term y = c.empty({steps, x.size(1), directions, size}, x.dtype());
  for (std::int64_t d = 0; d < directions && y.numel() > 0; ++d) {
    const Term bias = biases.select(0, d);
    const Term inputs =
        all[d].of_input.times(c, x, {.bias = gates == 3 ? bias.select(0, 0) : bias.sum(0, false)});
    Cell cell = {c,
                 all[d],
                 &functions[d * functions.size() / directions],
                 bias.select(0, 1),
                 gates == 4 && c.has(kPeepholes) ? c[kPeepholes].select(0, d) : c({}),
                 hiddens.select(0, d),
                 gates == 4 ? cells.select(0, d) : cells};
    const bool is_backwards = d == 1 || c.text("direction") == "reverse";
    for (std::int64_t i = 0; i < steps; ++i) {
      c.context.throw_if_cancelled();
      const std::int64_t t = is_backwards ? steps - 1 - i : i;
      const Term before[] = {cell.hidden, cell.cell};
      cell.step(inputs.select(0, t));
      if (t < shortest) {
        y[t].select(1, d).copy_(cell.hidden, c.context);
        continue;
      }
      const Term is_running = c[kLengths].unsqueeze(1) > t;
      y[t].select(1, d).copy_(is_running.choose(cell.hidden, 0), c.context);
      cell.hidden = is_running.choose(cell.hidden, before[0]);
      if (gates == 4) cell.cell = is_running.choose(cell.cell, before[1]);
    }
    hiddens[d].copy_(cell.hidden, c.context);
    if (gates == 4) cells[d].copy_(cell.cell, c.context);
  }
  // An empty sequence has no last state, not even the first.
  const auto last = [&](const Term& states) {
    return time_first(shortest > 0 || lengths.empty()
                          ? states
                          : (c[kLengths].unsqueeze(1) > 0).choose(states, 0));
  };
  c.set(1, last(hiddens));
  if (gates == 4) c.set(2, last(cells));
  return is_batch_first ? y.transpose(0, 1) : y.transpose(1, 2);
}

constexpr Operator kOperators[] = {
    {"GRU", 3, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset",
     recurrence, 0, prepare_weights, 0b110},
    {"LSTM", 3, 8,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
     recurrence, 0, prepare_weights, 0b110},
    {"RNN", 3, 6, "activation_alpha activation_beta activations clip direction hidden_size layout",
     recurrence, 0, prepare_weights, 0b110},
    {"com.microsoft.DynamicQuantizeLSTM", 12, 12,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget",
     recurrence, 0, prepare_weights, 0b111100000110},
};

}  // namespace

Operators recurrent_operators() { return kOperators; }

}  // namespace plait::onnx
