// eye, linspace and random numbers.

#include <random>

#include "tools/python/operations.h"

namespace plait::python {
namespace {

Generator seeded_by_system() {
  std::random_device entropy;
  return Generator(std::uint64_t{entropy()} << 32 | entropy());
}

/// Calls `draw(generator)` without the GIL. None stands for a new one.
template <class Draw>
Tensor with_generator(Generator* given, const Draw& draw) {
  Generator fresh = given != nullptr ? Generator(0) : seeded_by_system();
  return without_gil([&] { return draw(given != nullptr ? *given : fresh); });
}

/// `make(options, generator, args..)` gets `TensorOptions`, or `OpOptions` if there is an `out`.
template <bool kIsRandom, class... Args, class Make, class... Extra>
void def_maker(nb::module_& module, const char* name, Make make, const Extra&... extra) {
  const auto body = [make](Args... args, std::optional<TensorObject> out,
                           std::optional<Like<ScalarType>> dtype,
                           std::optional<Like<Device>> device,
                           std::optional<std::shared_ptr<Allocator>> allocator,
                           const std::optional<Stream>& stream, Generator* generator) {
    OpOptions given = {
        {.stream = stream.value_or(Stream()), .allocator = std::move(allocator).value_or(nullptr)}};
    const TensorOptions fresh = {.dtype = read(dtype),
                                 .device = read(device),
                                 .allocator = given.context.allocator,
                                 .stream = given.context.stream};
    if (!out) return Output<Tensor>::give(make(fresh, generator, args...), {});
    if (dtype || device) throw nb::type_error("out has its own dtype and device");
    Output<Tensor>::read(*out, given);
    return Output<Tensor>::give(make(given, generator, args...), *out);
  };
  const auto def = [&](auto function, const auto&... last) {
    module.def(name, std::move(function), extra..., nb::kw_only(), "out"_a = nb::none(),
               "dtype"_a = nb::none(), "device"_a = nb::none(), "allocator"_a = nb::none(),
               "stream"_a = nb::none(), last...);
  };
  if constexpr (kIsRandom) {
    def(body, "generator"_a = nb::none());
  } else {
    def([body](Args... args, std::optional<TensorObject> out, std::optional<Like<ScalarType>> dtype,
               std::optional<Like<Device>> device,
               std::optional<std::shared_ptr<Allocator>> allocator,
               const std::optional<Stream>& stream) {
      return body(args..., std::move(out), dtype, device, std::move(allocator), stream, nullptr);
    });
  }
}

Tensor sample(const Tensor& weights, std::int64_t samples, bool replacement, Generator* generator,
              const OpOptions& options) {
  Generator fresh = generator != nullptr ? Generator(0) : seeded_by_system();
  return multinomial(weights, samples, replacement, generator != nullptr ? *generator : fresh,
                     options);
}

}  // namespace

void bind_generate(nb::module_& module, TensorClass& tensor) {
  nb::class_<Generator>(
      module, "Generator",
      "A place in a stream of random numbers, which is the same for any number of threads.")
      .def(nb::init<std::uint64_t, std::uint64_t>(), "seed"_a = 0, "offset"_a = 0)
      .def_prop_ro("seed", &Generator::seed)
      .def_prop_ro("offset", &Generator::offset, "How many numbers have been drawn.")
      .def("__reduce__",
           [](const Generator& self) -> Reduced {
             return nb::make_tuple(nb::type<Generator>(),
                                   nb::make_tuple(self.seed(), self.offset()));
           })
      .def(
          "manual_seed",
          [](Generator& self, std::uint64_t seed) -> Generator& { return self = Generator(seed); },
          "seed"_a, nb::rv_policy::reference, "Starts again, and returns this generator.");

  def_maker<false, std::int64_t, std::optional<std::int64_t>>(
      module, "eye",
      [](const auto& options, Generator*, std::int64_t n, std::optional<std::int64_t> m) {
        return without_gil([&] { return eye(n, m.value_or(n), options); });
      },
      "n"_a, "m"_a = nb::none());
  def_maker<false, double, double, std::int64_t>(
      module, "linspace",
      [](const auto& options, Generator*, double start, double end, std::int64_t steps) {
        return without_gil([&] { return linspace(start, end, steps, options); });
      },
      "start"_a, "end"_a, "steps"_a);
  def_maker<true, const nb::args&>(
      module, "rand",
      [](const auto& options, Generator* given, const nb::args& dims) {
        return with_generator(given, [&, sizes = read(dims)](Generator& generator) {
          return rand(sizes, generator, options);
        });
      },
      "sizes"_a, "Uniform in [0, 1).");
  def_maker<true, const nb::args&>(
      module, "randn",
      [](const auto& options, Generator* given, const nb::args& dims) {
        return with_generator(given, [&, sizes = read(dims)](Generator& generator) {
          return randn(sizes, generator, options);
        });
      },
      "sizes"_a, "Standard normal.");
  def_maker<true, std::int64_t, std::int64_t, Like<Dims>>(
      module, "randint",
      [](const auto& options, Generator* given, std::int64_t low, std::int64_t high,
         Like<Dims> dims) {
        return with_generator(given, [&, sizes = read(dims)](Generator& generator) {
          return randint(low, high, sizes, generator, options);
        });
      },
      "low"_a, "high"_a, "size"_a, "Uniform in [low, high), as int64 unless told otherwise.");
  def_maker<true, std::int64_t, Like<Dims>>(
      module, "randint",
      [](const auto& options, Generator* given, std::int64_t high, Like<Dims> dims) {
        return with_generator(given, [&, sizes = read(dims)](Generator& generator) {
          return randint(0, high, sizes, generator, options);
        });
      },
      "high"_a, "size"_a);
  Operations{module, tensor}.def("multinomial", sample, "input"_a, "num_samples"_a,
                                 "replacement"_a = false, "generator"_a = nb::none());
}

}  // namespace plait::python
