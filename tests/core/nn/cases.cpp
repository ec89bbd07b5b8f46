#include "tests/core/nn/cases.h"

#include <plait/plait.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "tests/support/nn_reference.h"

namespace plait::test {
namespace {

enum class Arrangement { Dense, Padded, Transposed, Scattered };

struct Kind {
  ScalarType dtype;
  Arrangement arrangement;
};

struct Mix {
  const char* name;
  Kind out, x, weight;
};

constexpr Kind kPlain = {kFloat32, Arrangement::Dense};
constexpr Mix kMixes[] = {
    {"plain", kPlain, kPlain, kPlain},
    {"bfloat16 weights", kPlain, {kFloat32, Arrangement::Padded}, {kBFloat16, Arrangement::Dense}},
    {"transposed weights",
     {kFloat32, Arrangement::Padded},
     kPlain,
     {kFloat32, Arrangement::Transposed}},
    {"float16",
     {kFloat16, Arrangement::Dense},
     {kFloat16, Arrangement::Dense},
     {kFloat16, Arrangement::Padded}},
    {"bfloat16",
     {kBFloat16, Arrangement::Dense},
     {kBFloat16, Arrangement::Dense},
     {kBFloat16, Arrangement::Transposed}},
    {"transposed",
     {kFloat32, Arrangement::Transposed},
     {kBFloat16, Arrangement::Transposed},
     {kFloat16, Arrangement::Transposed}},
    {"scattered",
     {kBFloat16, Arrangement::Scattered},
     {kFloat16, Arrangement::Scattered},
     {kFloat32, Arrangement::Scattered}},
};

constexpr double kGuard = -768;

/// A view into the middle of a buffer of guards.
struct Guarded {
  Guarded(const Dims& sizes, Kind kind, Device device) {
    Dims order;
    for (std::size_t d = sizes.size(); d-- > 0;) order.push_back(static_cast<std::int64_t>(d));
    if (kind.arrangement == Arrangement::Transposed && sizes.size() > 1)
      std::swap(order[0], order[1]);
    Dims strides = sizes;
    std::int64_t span = kind.arrangement == Arrangement::Scattered ? 2 : 1;
    for (const std::int64_t d : order) {
      strides[d] = span;
      span = span * sizes[d] + (kind.arrangement == Arrangement::Padded ? 3 : 0);
    }
    const std::int64_t margin = kind.arrangement == Arrangement::Dense ? 64 : 33;
    buffer = full({span + 2 * margin}, kGuard, {.dtype = kind.dtype, .device = device});
    view = buffer.as_strided(sizes, strides, margin);
    if (kind.arrangement == Arrangement::Scattered) view = view.flip(order);
  }

  Tensor buffer, view;
};

class Case {
 public:
  Case(Device device, const Context& context, const Mix& mix)
      : device_(device), context_(context), mix_(mix) {}

  Tensor x(const Dims& sizes, double reach = 1) { return random(sizes, mix_.x, reach); }
  Tensor weight(const Dims& sizes, double reach = 1) { return random(sizes, mix_.weight, reach); }

  Tensor place(const Array& values, ScalarType dtype) const {
    return Guarded(values.sizes, {dtype, mix_.x.arrangement}, device_)
        .view.copy_(values.tensor().to(dtype));
  }

  /// Runs `operation(out)`. With `input`, it then runs `operation(input)` in place too.
  void check(const std::string& name, const Array& expected,
             const std::function<void(const Tensor&)>& operation, const Tensor& input = {},
             double tolerance = 2e-6, std::optional<ScalarType> dtype = {}) const {
    SCOPED_TRACE(name + ", " + mix_.name);
    const Guarded out(expected.sizes, {dtype.value_or(mix_.out.dtype), mix_.out.arrangement},
                      device_);
    const auto run = [&](const Tensor& destination) {
      if (device_.is_cuda()) Stream().synchronize();
      operation(destination);
      if (device_.is_cuda()) context_.stream.synchronize();
      EXPECT_TRUE(is_close(destination, expected, tolerance));
    };
    run(out.view);
    out.view.fill_(kGuard);
    const std::vector<double> guards = Array::of(out.buffer).values;
    EXPECT_EQ(std::count(guards.begin(), guards.end(), kGuard), out.buffer.numel());
    if (input.defined()) run(input);
  }

 private:
  Tensor random(const Dims& sizes, Kind kind, double reach) {
    return Guarded(sizes, kind, device_)
        .view.copy_(Array::random(sizes, ++seed_, reach).tensor().to(kind.dtype));
  }

  Device device_;
  const Context& context_;
  const Mix& mix_;
  unsigned seed_ = 0;
};

void for_each_case(Device device, const Context& context, const std::vector<Dims>& all_sizes,
                   const std::function<void(Case&, const Dims&)>& body) {
  for (const Dims& sizes : all_sizes) {
    SCOPED_TRACE(to_string(sizes));
    for (const Mix& mix : kMixes) {
      Case one(device, context, mix);
      body(one, sizes);
    }
  }
}

Array of(const Tensor& tensor) { return Array::of(tensor); }

}  // namespace

void check_element_wise(Device device, const Context& context) {
  const std::vector<Dims> all = {{}, {0, 3}, {7}, {2, 3, 37}, {2, 2500}};
  for_each_case(device, context, all, [&](Case& test, const Dims& sizes) {
    for (const bool approximate : {false, true}) {
      const Tensor x = test.x(sizes, 9);
      test.check(
          "gelu", reference::gelu(of(x), approximate),
          [&](const Tensor& out) { nn::gelu(out, x, {approximate}, context); }, x, 5e-7);
    }
    const Tensor x = test.x(sizes, 100);
    test.check(
        "silu", reference::silu(of(x)), [&](const Tensor& out) { nn::silu(out, x, context); }, x,
        5e-7);

    Dims column = sizes;
    if (!column.empty()) column[column.size() - 1] = 1;
    for (const Dims& other : {sizes, column, Dims{}, sizes.empty() ? sizes : Dims{sizes.back()}}) {
      const Tensor a = test.x(sizes);
      const Tensor b = test.weight(other);
      test.check(
          "add", reference::add(of(a), of(b.expand(sizes))),
          [&](const Tensor& out) { nn::add(out, a, b, context); }, a);
      test.check(
          "mul", reference::mul(of(a), of(b.expand(sizes))),
          [&](const Tensor& out) { nn::mul(out, b, a, context); }, a);
    }
  });
}

void check_normalizations(Device device, const Context& context) {
  const std::vector<Dims> all = {{1}, {0, 3}, {2, 3, 37}, {2, 2500}};
  for_each_case(device, context, all, [&](Case& test, const Dims& sizes) {
    const Tensor x = test.x(sizes, 3);
    for (const bool affine : {false, true}) {
      const Tensor weight = affine ? test.weight({sizes.back()}) : Tensor();
      const Tensor bias = affine ? test.weight({sizes.back()}) : Tensor();
      test.check(
          "layer_norm", reference::layer_norm(of(x), of(weight), of(bias), 0.01),
          [&](const Tensor& out) { nn::layer_norm(out, x, weight, bias, 0.01, context); }, x);
      test.check(
          "rms_norm", reference::rms_norm(of(x), of(weight), 0.01),
          [&](const Tensor& out) { nn::rms_norm(out, x, weight, 0.01, context); }, x);
    }
    test.check(
        "l2_normalize", reference::l2_normalize(of(x), 2),
        [&](const Tensor& out) { nn::l2_normalize(out, x, 2, context); }, x);
    const Tensor logits = test.x(sizes, 200);
    test.check(
        "softmax", reference::softmax(of(logits)),
        [&](const Tensor& out) { nn::softmax(out, logits, context); }, logits);
  });
}

void check_reductions(Device device, const Context& context) {
  const std::vector<Dims> all = {{1}, {0, 3}, {2, 3, 37}, {9000}};
  for_each_case(device, context, all, [&](Case& test, const Dims& sizes) {
    const Tensor x = test.x(sizes);
    test.check(
        "argmax", reference::argmax(of(x)), [&](const Tensor& out) { nn::argmax(out, x, context); },
        {}, 0, kInt64);
    for (std::int64_t dim = 0; dim < x.dim(); ++dim) {
      const Array expected = reference::sum(of(x.unsqueeze(-1).transpose(dim, -1).select(dim, 0)));
      test.check(
          "sum", expected, [&](const Tensor& out) { nn::sum(out, x, dim, context); }, {}, 2e-5);
      test.check(
          "sum that keeps the axis", expected,
          [&](const Tensor& out) { nn::sum(out.unsqueeze(dim), x, dim - x.dim(), context); }, {},
          2e-5);
    }
  });
}

void check_embedding(Device device, const Context& context) {
  for_each_case(device, context, {{5, 1}, {5, 37}, {5, 2100}}, [&](Case& test, const Dims& sizes) {
    const Tensor table = test.weight(sizes);
    for (const Array& ids : {Array{{}, {4}}, Array{{0}, {}}, Array{{2, 3}, {3, 0, 4, 4, 1, 2}}}) {
      const Tensor placed = test.place(ids, sizes.back() == 37 ? kInt32 : kInt64);
      test.check("embedding", reference::embedding(of(table), ids),
                 [&](const Tensor& out) { nn::embedding(out, table, placed, context); });
    }
  });
}

void check_rope(Device device, const Context& context) {
  for_each_case(device, context, {{3, 3, 2}, {2, 3, 3, 38}}, [&](Case& test, const Dims& sizes) {
    const Tensor x = test.x(sizes);
    for (const bool interleaved : {false, true}) {
      // One goes with [heads, T, D], the other with [T, heads, D].
      const Tensor positions = interleaved ? test.place({{3}, {0, 7, 100000}}, kInt32)
                                           : test.place({{3, 1}, {-2, 1, 131071}}, kInt64);
      nn::RopeOptions options = {500000, interleaved};
      if (sizes.size() == 4) {
        const Array divisors = reference::add(Array::random({sizes.back() / 2}, 1), {{}, {9}});
        options = {500000, interleaved, test.place(divisors, kFloat32), 1.25};
      }
      test.check(
          "rope", reference::rope(of(x), of(positions.expand(x.select(-1, 0).sizes())), options),
          [&](const Tensor& out) { nn::rope(out, x, positions, options, context); }, x);
    }
  });
}

void check_linear(Device device, const Context& context) {
  // The sizes of x, and then N.
  const std::vector<Dims> all = {{1, 1},       {0, 4, 3},        {2, 0, 3},   {7, 0, 3},
                                 {1, 1, 9},    {64, 48},         {301, 75},   {3, 136, 40},
                                 {1, 9, 4200}, {2, 2, 1100, 20}, {5, 16, 12}, {2, 9, 300, 101},
                                 {270, 7, 5},  {40, 1, 1}};
  for_each_case(device, context, all, [&](Case& test, const Dims& sizes) {
    const Tensor x = test.x(std::span(sizes.data(), sizes.size() - 1));
    const Tensor weight = test.weight({sizes.back(), x.size(-1)}, 1 / std::sqrt(x.size(-1) + 1));
    const Tensor bias = sizes.back() % 4 != 0 ? test.weight({sizes.back()}) : Tensor();
    test.check("linear", reference::linear(of(x), of(weight), of(bias)),
               [&](const Tensor& out) { nn::linear(out, x, weight, bias, context); });
  });
}

void check_attention(Device device, const Context& context) {
  // Heads, groups, T, S, D, E.
  const std::vector<Dims> all = {{1, 1, 1, 1, 1, 1},     {2, 1, 2, 0, 4, 4},
                                 {4, 2, 1, 210, 16, 16}, {2, 2, 3, 5, 7, 140},
                                 {2, 1, 18, 18, 10, 13}, {1, 1, 5, 200, 9, 100}};
  for_each_case(device, context, all, [&](Case& test, const Dims& sizes) {
    const std::int64_t keys = sizes[3];
    const Tensor query = test.x({2, sizes[0], sizes[2], sizes[4]}, 4);
    const Tensor key = test.weight({2, sizes[1], keys + 2, sizes[4]}).narrow(2, 0, keys);
    const Tensor value = test.weight({2, sizes[1], keys, sizes[5]});
    const auto check = [&](const char* name, const Tensor& q, const Tensor& k, const Tensor& v,
                           const nn::AttentionOptions& options) {
      test.check(name, reference::attention(of(q), of(k), of(v), options),
                 [&](const Tensor& out) { nn::attention(out, q, k, v, options, context); });
    };
    check("no mask", query.select(0, 1), key.select(0, 1), value.select(0, 1), {.scale = 0.2});
    if (keys == 0) return;
    check("causal", query.select(0, 0), key.select(0, 0), value.select(0, 0), {.causal = true});
    check("capped", query, key, value, {.causal = true, .sliding_window = 70, .softcap = 1.5});

    // Padding in front of one entry and holes in the other, with NaN under both.
    Array shown = Array::random({2, keys}, 1);
    for (std::int64_t s = 0; s < keys; ++s) {
      shown.at(0, s) = s > keys / 2 ? 1 : 0;
      shown.at(1, s) = shown.at(1, s) > -0.6 ? 1 : 0;
    }
    for (const Tensor& hidden : {key, value}) {
      Array values = of(hidden);
      for (std::int64_t row = 0; row < values.rows(); ++row) {
        if (shown.at(row / keys / sizes[1], row % keys) != 0) continue;
        values.at(row, 0) = std::numeric_limits<double>::quiet_NaN();
      }
      hidden.copy_(values.tensor().to(hidden.scalar_type()));
    }
    const Tensor mask = test.place(shown, kBool);
    check("both masks", query, key, value, {.causal = true, .key_mask = mask});
    check("one key mask for all", query.flip({0}), key.narrow(0, 1, 1).expand(key.sizes()),
          value.narrow(0, 1, 1).expand(value.sizes()), {.key_mask = mask.select(0, 1)});
  });
}

void check_hidden_positions(Device device, const Context& context) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const auto& [queries, keys] : {std::pair(2, 2), {4, 4}, {21, 21}, {20, 107}}) {
    const auto random = [&](std::int64_t rows, unsigned seed) {
      return Array::random({1, rows, 5}, seed).tensor().to(kFloat32).to(device);
    };
    const auto attend = [&, query = random(queries, 1)](const Tensor& key, const Tensor& value) {
      Tensor out = empty_like(query);
      nn::attention(out, query, key, value, {.causal = true}, context);
      return out;
    };
    const Tensor clean = attend(random(keys, 2), random(keys, 3));
    for (std::int64_t spoiled = 1; spoiled < queries; spoiled += 2) {
      const Tensor key = random(keys, 2);
      const Tensor value = random(keys, 3);
      const double bad = spoiled % 4 == 1 ? kInfinity : std::nan("");
      value.select(1, keys - queries + spoiled).fill_(bad);
      if (spoiled % 3 == 0) key.select(1, keys - queries + spoiled).fill_(bad);
      const Tensor out = attend(key, value);
      EXPECT_TRUE(out.narrow(1, 0, spoiled).equal(clean.narrow(1, 0, spoiled)))
          << "position " << spoiled << " of " << queries;
      EXPECT_FALSE(std::isfinite(out.select(1, spoiled).select(1, 0).item<float>()));
    }
  }
}

}  // namespace plait::test
