// Chains of views and copies, beside a model that has no strides: it lists each element's place.

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>

#include "tests/fuzz/target.h"
#include "tests/fuzz/view_model.h"
#include "tests/support/view_check.h"

namespace plait::test::fuzz {
namespace {

/// A tensor, and what it should be.
struct Slot {
  Tensor tensor;
  ViewModel model;
  Bytes* buffer = nullptr;
  bool read_only = false;

  const std::byte* element(std::int64_t place) const { return buffer->data() + place; }
};

class Chain {
 public:
  explicit Chain(Choices& choices) : choices_(choices) {
    const Dims sizes = some_sizes();
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const ScalarType dtype =
          i > 0 && choices.one_in(2) ? slots_[0].model.dtype : choices.among(kScalarTypes);
      // Each has its axes in an order of its own, so that a copy between the two transposes.
      const Dims order = some_order(std::ssize(sizes));
      Dims stored = sizes;
      for (std::size_t d = 0; d < sizes.size(); ++d) stored[order[d]] = sizes[d];
      const View view = dense_view(dtype, stored, order);
      const std::int64_t lead = choices.between(0, 3);
      const std::int64_t count = lead + TensorSpec{dtype, sizes}.numel();
      const std::string bytes = noise(count * element_size(dtype), i);
      const auto* first = reinterpret_cast<const std::byte*>(bytes.data());
      buffers_[i].assign(first, first + bytes.size());
      const Tensor whole = from_blob(buffers_[i].data(), {count}, {.dtype = dtype});
      slots_[i] =
          slots_[i + 2] = {whole.as_strided(sizes, view.strides, lead),
                           ViewModel::strided(dtype, sizes, view.strides, lead), &buffers_[i]};
    }
  }

  void step() {
    Slot& slot = slots_[choices_.between(0, 3)];
    const std::int64_t action = choices_.between(0, 15);
    if (action < 3) return copy(slot, slots_[choices_.between(0, 3)]);
    if (action == 3) return fill(slot);
    if (action == 4) return convert(slot);
    if (action == 5) return reshape(slot);
    if (action == 6) slot = choices_.among(slots_);
    if (action == 7 && choices_.one_in(4)) {
      slot.tensor = slot.tensor.as_read_only();
      slot.read_only = true;
    }
    if (action > 7) take_view(slot);
  }

 private:
  Dims some_sizes() {
    Dims sizes;
    std::int64_t room = choices_.one_in(16) ? ViewModel::kMaxElements : 600;
    for (std::int64_t rank = choices_.between(0, choices_.one_in(8) ? 9 : 4); rank > 0; --rank) {
      sizes.push_back(std::min(choices_.between(1, choices_.one_in(2) ? 160 : 6), room));
      room /= sizes.back();
    }
    return sizes;
  }

  Dims some_order(std::int64_t rank) {
    Dims order;
    for (std::int64_t d = 0; d < rank; ++d) {
      order.push_back(d);
      std::swap(order[d], order[d - choices_.between(0, d)]);
    }
    return order;
  }

  static void check_view(const Slot& slot) {
    const Tensor& x = slot.tensor;
    require(x.spec() == TensorSpec{slot.model.dtype, slot.model.sizes}, "a view has its spec");
    require(x.is_read_only() == slot.read_only, "a view inherits the read-only flag");
    if (x.numel() == 0) return;
    std::vector<std::int64_t> places = element_offsets(x.sizes(), x.strides());
    const std::int64_t first = static_cast<const std::byte*>(x.data_ptr()) - slot.element(0);
    for (std::int64_t& place : places) place = first + place * element_size(slot.model.dtype);
    require(places == slot.model.places, "a view shows the right elements");
    const Overlap answer = internal_overlap(x);
    require(answer == Overlap::Unknown || (answer == Overlap::Yes) == slot.model.repeats(),
            "internal_overlap is exact");
  }

  /// `model` is empty if the call must be refused, or if its result is too large to follow.
  static void follow(Slot& slot, const std::function<Tensor()>& call,
                     const std::optional<ViewModel>& model, bool may_refuse = false) {
    Tensor result;
    if (!succeeds([&] { result = call(); })) return require(!model || may_refuse, "a view is made");
    if (!model) return require(!ViewModel::can_hold(result.sizes()), "a bad view is refused");
    slot.tensor = result;
    slot.model = *model;
    check_view(slot);
  }

  void take_view(Slot& slot) {
    const Tensor x = slot.tensor;
    const ViewModel model = slot.model;
    const std::int64_t kind = choices_.between(0, 9);
    const std::int64_t rank = x.dim();
    const std::int64_t dim = choices_.mostly(-rank, std::max<std::int64_t>(rank - 1, 0));
    const std::int64_t size = dim >= -rank && dim < rank ? x.size(dim) : 1;
    const auto index = [&] { return choices_.mostly(-size - 1, size + 1); };
    if (kind == 0) {
      const auto bound = [&] { return choices_.one_in(2) ? std::optional(index()) : std::nullopt; };
      const std::optional<std::int64_t> start = bound();
      const std::optional<std::int64_t> stop = bound();
      const std::int64_t step = choices_.mostly(-3, 4);
      follow(
          slot, [&] { return x.slice(dim, start, stop, step); },
          model.slice(dim, start, stop, step));
    } else if (kind == 1) {
      const std::int64_t start = index();
      const std::int64_t length = choices_.mostly(0, size);
      follow(
          slot, [&] { return x.narrow(dim, start, length); }, model.narrow(dim, start, length));
    } else if (kind == 2) {
      const std::int64_t at = index();
      follow(
          slot, [&] { return x.select(dim, at); }, model.select(dim, at));
    } else if (kind == 3) {
      const Dims order = some_order(rank);
      follow(
          slot, [&] { return x.permute(order); }, model.permute(order));
    } else if (kind == 4 && rank > 0) {
      follow(
          slot, [&] { return x.flip({dim}); }, model.slice(dim, {}, {}, -1));
    } else if (kind == 5) {
      follow(
          slot, [&] { return x.unsqueeze(dim); }, model.unsqueeze(dim));
    } else if (kind == 6) {
      Dims sizes;
      if (choices_.one_in(4)) sizes.push_back(choices_.between(0, 5));
      for (const std::int64_t old : model.sizes) {
        sizes.push_back(old == 1 ? choices_.mostly(1, 40) : old);
      }
      follow(
          slot, [&] { return x.expand(sizes); }, model.expand(sizes));
    } else if (kind == 7) {
      restride(slot);
    } else if (kind == 8) {
      // Whether the layout allows it is the library's to say.
      const ScalarType dtype = choices_.among(kScalarTypes);
      follow(
          slot, [&] { return x.reinterpret(dtype); }, model.reinterpret(dtype), true);
    } else if (kind == 9 && rank > 0) {
      follow(
          slot, [&] { return x.squeeze(dim); }, size == 1 ? model.select(dim, 0) : model);
    }
  }

  void restride(Slot& slot) {
    const Dims sizes = choices_.one_in(2) ? choices_.among(slots_).model.sizes : some_sizes();
    Dims strides = sizes;
    for (std::int64_t& stride : strides) stride = choices_.mostly(-40, 40);
    const std::int64_t capacity = std::ssize(*slot.buffer) / slot.tensor.element_size();
    const std::int64_t offset = choices_.mostly(0, capacity);
    auto lowest = static_cast<double>(offset);
    double highest = lowest;
    for (std::size_t d = 0; d < sizes.size(); ++d) {
      if (sizes[d] == 0) return;
      (strides[d] < 0 ? lowest : highest) += static_cast<double>(sizes[d] - 1) * strides[d];
    }
    std::optional<ViewModel> model;
    if (lowest >= 0 && highest < static_cast<double>(capacity)) {
      model = ViewModel::strided(slot.model.dtype, sizes, strides, offset);
    }
    follow(
        slot, [&] { return slot.tensor.as_strided(sizes, strides, offset); }, model);
  }

  void reshape(Slot& slot) {
    ViewModel model = slot.model;
    model.sizes = {};
    std::int64_t left = std::ssize(model.places);
    for (std::int64_t more = choices_.between(0, 4); more > 0; --more) {
      model.sizes.push_back(std::gcd(left, choices_.between(1, 64)));
      left /= model.sizes.back();
    }
    model.sizes.push_back(left);
    if (!ViewModel::can_hold(model.sizes)) return;
    Dims asked = model.sizes;
    if (left > 0 && choices_.one_in(2)) asked[choices_.between(0, std::ssize(asked) - 1)] = -1;
    const Tensor x = slot.tensor;
    require(gather(x.reshape(asked)) == gather(x), "reshape keeps the elements in order");
    follow(
        slot, [&] { return x.view(asked); }, model, !x.is_contiguous());
  }

  /// NaN may have any payload, so `wanted` takes that of `got`.
  static void convert_element(ScalarType from, const std::byte* src, ScalarType to,
                              std::byte* wanted, const std::byte* got) {
    reference_convert(from, src, to, wanted);
    if (from != to && same_element(to, wanted, got)) std::memcpy(wanted, got, element_size(to));
  }

  static bool converts(ScalarType from, ScalarType to) {
    return from == to || (is_numeric_type(from) && is_numeric_type(to));
  }

  void copy(const Slot& dst, const Slot& src) {
    const ScalarType from = src.model.dtype;
    const ScalarType to = dst.model.dtype;
    const std::optional<ViewModel> source = src.model.expand(dst.model.sizes);
    const Bytes before = *src.buffer;
    Bytes expected = *dst.buffer;
    const bool allowed = source && !dst.read_only && converts(from, to) && !dst.model.repeats();
    if (succeeds([&] { dst.tensor.copy_(src.tensor); })) {
      require(allowed, "a bad copy is refused");
      for (std::size_t i = 0; source && i < source->places.size(); ++i) {
        const std::int64_t place = dst.model.places[i];
        convert_element(from, &before[source->places[i]], to, &expected[place], dst.element(place));
      }
    } else {
      require(!allowed || internal_overlap(dst.tensor) == Overlap::Unknown, "a good copy is made");
    }
    require(same(*dst.buffer, expected), "copy_ reads its source first, and writes only its own");
  }

  void fill(const Slot& dst) {
    // Its bytes all differ, so that a pattern out of phase shows; and it is no NaN in any dtype.
    Bytes element(dst.tensor.element_size());
    for (std::size_t i = 0; i < element.size(); ++i) element[i] = std::byte(1 + 3 * i);
    Bytes expected = *dst.buffer;
    const Scalar value = Scalar::load(dst.model.dtype, element.data());
    require(succeeds([&] { dst.tensor.fill_(value); }) != dst.read_only, "fill_ needs only access");
    for (const std::int64_t place : dst.model.places) {
      if (!dst.read_only) std::memcpy(&expected[place], element.data(), element.size());
    }
    require(same(*dst.buffer, expected), "fill_ writes its elements and nothing else");
  }

  void convert(const Slot& src) {
    const ScalarType from = src.model.dtype;
    const ScalarType to = choices_.among(kScalarTypes);
    Tensor result;
    const bool made =
        succeeds([&] { result = to == from ? src.tensor.clone() : src.tensor.to(to); });
    require(made == converts(from, to), "numbers convert, and raw codes do not");
    if (!made) return;
    require(result.spec() == TensorSpec{to, src.model.sizes}, "a conversion keeps the sizes");
    const std::string bytes = gather(result);
    const auto* got = reinterpret_cast<const std::byte*>(bytes.data());
    Bytes wanted(element_size(to));
    for (const std::int64_t place : src.model.places) {
      convert_element(from, src.element(place), to, wanted.data(), got);
      require(std::memcmp(wanted.data(), got, wanted.size()) == 0, "a conversion is exact");
      got += wanted.size();
    }
  }

  static bool same(const Bytes& a, const Bytes& b) {
    return std::memcmp(a.data(), b.data(), a.size()) == 0;
  }

  Choices& choices_;
  std::array<Bytes, 2> buffers_;
  std::array<Slot, 4> slots_;
};

void run(Choices& choices) {
  Chain chain(choices);
  for (int step = 0; step < 24 && !choices.rest().empty(); ++step) chain.step();
}

}  // namespace

const Target kViews = {"views", run, noise_seeds};

}  // namespace plait::test::fuzz
