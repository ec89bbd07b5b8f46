// A compiler may reorder integers, and columns are independent, so it makes vector code of those
// loops. Rows of floats are written out in vectors.

#include <algorithm>
#include <array>

#include "core/src/ops/math/formulas.h"
#include "cpu/ops/kernels.h"
#include "cpu/simd/prefetch.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ops/reduce_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/formulas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
namespace math = detail::math;
using detail::Reduction;

// A core draws more from memory along several long runs than along one, and each step of a total
// waits for the one before. So so many rows, or parts of one, are read at once.
constexpr std::int64_t kBands = 4;
// The steps that one total takes in a row. Halving a longer row keeps its rounding error as small.
constexpr std::int64_t kLongestChain = 64;

template <class R, class T>
struct Kernels {
  using Total = typename R::Total;
  using Term = Stored<T>;

  static const Term* row_of(const Terms& terms, std::int64_t row) {
    return reinterpret_cast<const Term*>(terms.data + row * terms.pitch);
  }

  static HWY_INLINE double centre_of(const double* centres, std::int64_t i) {
    return R::kReduction == Reduction::SumOfSquares ? centres[i] : 0;
  }

  /// `kRows` rows that lie `apart` terms from each other, and their centres.
  template <std::size_t kRows>
  struct Rows {
    const Term* first;
    std::int64_t apart;
    std::array<double, kRows> centres;

    Rows from(std::int64_t index) const { return {first + index, apart, centres}; }
    const Term* operator[](std::size_t row) const {
      return first + static_cast<std::int64_t>(row) * apart;
    }
  };
  template <std::size_t kRows>
  using Totals = std::array<Total, kRows>;

  template <std::size_t kRows>
  static HWY_INLINE Totals<kRows> fold_in_order(const Rows<kRows>& x, std::int64_t count) {
    // Bytes have narrower totals here, as `fold` leaves few of them.
    constexpr bool kSumsBytes = sizeof(T) == 1 && R::kReduction == Reduction::Sum;
    using Own = std::conditional_t<kSumsBytes, std::uint32_t, Stored<Total>>;
    Own totals[kRows];
    for (Own& total : totals) total = static_cast<Own>(R::identity());
    for (std::int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 4
      for (std::size_t row = 0; row < kRows; ++row) {
        if constexpr (kSumsBytes) {
          totals[row] += T(x[row][i]);
        } else if constexpr (std::is_same_v<T, bool>) {
          totals[row] = math::Reducer<R::kReduction, Term>::combine(totals[row], x[row][i]);
        } else {
          totals[row] = R::combine(totals[row], R::term(x[row][i], x.centres[row]));
        }
      }
    }
    Totals<kRows> result;
    std::copy_n(totals, kRows, result.begin());
    return result;
  }

  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    if constexpr (R::kLargest || R::kSmallest) {
      return hn::IfThenElse(hn::Or(hn::IsNaN(a), R::kLargest ? a > b : a < b), a, b);
    } else {
      return R::kReduction == Reduction::Product ? a * b : a + b;
    }
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> terms_at(D d, const T* x, hn::Vec<D> centre) {
    hn::Vec<D> v;
    if constexpr (std::is_same_v<T, Total>) {
      v = hn::LoadU(d, x);
    } else {
      v = hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), x));
    }
    return R::kReduction == Reduction::SumOfSquares ? (v - centre) * (v - centre) : v;
  }

  template <class D, std::size_t kRows>
  static HWY_INLINE Totals<kRows> fold_vectors(D d, const Rows<kRows>& x, std::int64_t count) {
    constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(D()));
    if (count < kLanes) return fold_in_order(x, count);
    const auto identity = hn::Set(d, R::identity());
    const auto at = [&](std::size_t row, std::int64_t i) HWY_ATTR {
      return terms_at(d, x[row] + i, hn::Set(d, static_cast<Total>(x.centres[row])));
    };
    hn::Vec<D> totals[kRows];
    for (auto& total : totals) total = identity;
    std::int64_t i = 0;
    for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
#pragma GCC unroll 4
      for (std::size_t row = 0; row < kRows; ++row) {
        const auto four = combine(combine(at(row, i), at(row, i + kLanes)),
                                  combine(at(row, i + 2 * kLanes), at(row, i + 3 * kLanes)));
        totals[row] = combine(totals[row], four);
      }
    }
    Totals<kRows> result;
#pragma GCC unroll 4
    for (std::size_t row = 0; row < kRows; ++row) {
      auto total = totals[row];
      std::int64_t k = i;
#pragma GCC unroll 1
      for (; k + kLanes <= count; k += kLanes) total = combine(total, at(row, k));
      if (k < count) {  // a last vector, which overlaps the one before
        total = combine(total, hn::IfThenElse(hn::FirstN(d, k + kLanes - count), identity,
                                              at(row, count - kLanes)));
      }
      result[row] = across_lanes(d, total);
    }
    return result;
  }

  template <class D>
  static HWY_INLINE Total across_lanes([[maybe_unused]] D d, hn::Vec<D> v) {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (hn::MaxLanes(D()) > 1) {
      const hn::Half<D> half;
      return across_lanes(half, combine(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
    }
#endif
    return hn::GetLane(v);
  }

  static constexpr std::int64_t longest_run() {
    if constexpr (math::Real<T>) return kLongestChain * 4 * hn::MaxLanes(hn::ScalableTag<Total>());
    return std::is_integral_v<T> ? 1 << 12 : kLongestChain;
  }

  template <std::size_t kRows>
  static Totals<kRows> fold_rows(const Rows<kRows>& x, std::int64_t count) {
    if (count <= longest_run()) {
      if constexpr (math::Real<T>) {
        return fold_vectors(hn::ScalableTag<Total>(), x, count);
      } else {
        return fold_in_order(x, count);
      }
    }
    const std::int64_t half = (count / longest_run() + 1) / 2 * longest_run();
    Totals<kRows> totals = fold_rows(x, half);
    const Totals<kRows> others = fold_rows(x.from(half), count - half);
    for (std::size_t row = 0; row < kRows; ++row) {
      totals[row] = R::combine(totals[row], others[row]);
    }
    return totals;
  }

  static bool has_bands(std::int64_t count) { return count >= kBands * longest_run(); }

  static Total fold(const Term* x, std::int64_t count, double centre) {
    if (!has_bands(count)) return fold_rows<1>({x, 0, {centre}}, count)[0];
    const std::int64_t band = count / (kBands * kCacheLine) * kCacheLine;
    const auto [a, b, c, d] = fold_rows<kBands>({x, band, {centre, centre, centre, centre}}, band);
    return R::combine(R::combine(R::combine(a, b), R::combine(c, d)),
                      fold(x + kBands * band, count - kBands * band, centre));
  }

  static void start(std::byte* totals, std::int64_t count) {
    std::fill_n(reinterpret_cast<Total*>(totals), count, R::identity());
  }

  /// Rows that follow each other, and are so short that a vector holds several.
  template <std::int64_t kLength>
  static void take_channels(Total* totals, const Terms terms) {
    const Term* const x = row_of(terms, 0);
    PLAIT_INDEPENDENT
    for (std::int64_t row = 0; row < terms.rows; ++row) {
      Total total = totals[row];
      for (std::int64_t i = 0; i < kLength; ++i) {
        total = R::combine(total, R::term(x[row * kLength + i], centre_of(terms.centres, row)));
      }
      totals[row] = total;
    }
  }

  static void take_rows(std::byte* bytes, const Terms& given) {
    const Terms terms = given;
    auto* const totals = reinterpret_cast<Total*>(bytes);
    if constexpr (std::is_same_v<T, float>) {
      if (terms.pitch == terms.length * std::int64_t{sizeof(T)}) {
        if (terms.length == 2) return take_channels<2>(totals, terms);
        if (terms.length == 3) return take_channels<3>(totals, terms);
        if (terms.length == 4) return take_channels<4>(totals, terms);
      }
    }
    const std::int64_t band = has_bands(terms.length) ? 0 : terms.rows / kBands;
    for (std::int64_t row = 0; row < band; ++row) {
      Rows<kBands> rows = {row_of(terms, row), band * terms.pitch / std::int64_t{sizeof(T)}, {}};
      for (std::int64_t i = 0; i < kBands; ++i) {
        rows.centres[i] = centre_of(terms.centres, row + i * band);
      }
      for (std::int64_t at = row; const Total total : fold_rows(rows, terms.length)) {
        totals[at] = R::combine(totals[at], total);
        at += band;
      }
    }
    for (std::int64_t row = kBands * band; row < terms.rows; ++row) {
      totals[row] = R::combine(
          totals[row], fold(row_of(terms, row), terms.length, centre_of(terms.centres, row)));
    }
  }

  static void take_columns(std::byte* bytes, const Terms& given) {
    const Terms terms = given;
    auto* const totals = reinterpret_cast<Total*>(bytes);
    if constexpr (std::is_same_v<Total, bool>) {  // as bytes they become vector code
      Kernels<math::Reducer<R::kReduction, Term>, Term>::take_columns(bytes, terms);
      for (std::int64_t i = 0; i < terms.length; ++i) bytes[i] = std::min(bytes[i], std::byte{1});
      return;
    }
    const auto term = [&](const Term* row, std::int64_t i)
                          HWY_ATTR { return R::term(T(row[i]), centre_of(terms.centres, i)); };
    const std::int64_t band = terms.rows / kBands;
    for (std::int64_t row = 0; row < band; ++row) {
      const Term* const x[] = {row_of(terms, row), row_of(terms, row + band),
                               row_of(terms, row + 2 * band), row_of(terms, row + 3 * band)};
      PLAIT_INDEPENDENT
      for (std::int64_t i = 0; i < terms.length; ++i) {
        const Total four = R::combine(R::combine(term(x[0], i), term(x[1], i)),
                                      R::combine(term(x[2], i), term(x[3], i)));
        totals[i] = R::combine(totals[i], four);
      }
    }
    for (std::int64_t row = kBands * band; row < terms.rows; ++row) {
      const Term* const x = row_of(terms, row);
      PLAIT_INDEPENDENT
      for (std::int64_t i = 0; i < terms.length; ++i) totals[i] = R::combine(totals[i], term(x, i));
    }
  }

  static void merge(std::byte* bytes, const std::byte* others, std::int64_t count) {
    auto* const totals = reinterpret_cast<Total*>(bytes);
    PLAIT_INDEPENDENT
    for (std::int64_t i = 0; i < count; ++i) {
      totals[i] = R::combine(totals[i], reinterpret_cast<const Total*>(others)[i]);
    }
  }
};

/// For the reductions that give an index.
template <class R, class T>
struct IndexKernels {
  using Total = math::Candidate<T>;
  using Values =
      Kernels<math::Reducer<R::kLargest ? Reduction::Largest : Reduction::Smallest, T>, T>;

  static void start(std::byte* totals, std::int64_t count) {
    std::fill_n(reinterpret_cast<Total*>(totals), count, Total{R::identity(), INT64_MAX});
  }

  /// The extreme of each piece is found first, and only that of the best piece is then looked for.
  static void take_rows(std::byte* bytes, const Terms& terms) {
    constexpr std::int64_t kPiece = 1024;
    for (std::int64_t row = 0; row < terms.rows; ++row) {
      const T* const x = Values::row_of(terms, row);
      Total best = {R::identity(), 0};
      for (std::int64_t first = 0; first < terms.length; first += kPiece) {
        const T extreme = Values::fold(x + first, std::min(kPiece, terms.length - first), 0);
        if (R::beats(extreme, best.value)) best = {extreme, first};
      }
      const T* const piece = x + best.index;
      const auto count = static_cast<std::int32_t>(std::min(kPiece, terms.length - best.index));
      std::int32_t found = INT32_MAX;
      for (std::int32_t i = 0; i < count; ++i) {
        const bool is_other = math::all_of(piece[i] != best.value, !math::is_nan(piece[i]));
        found = std::min(found, i + count * is_other);
      }
      Total& total = reinterpret_cast<Total*>(bytes)[row];
      total = R::better(total, {best.value, terms.first_index + best.index + found});
    }
  }

  static void take_columns(std::byte* bytes, const Terms& terms) {
    constexpr std::int64_t kStrip = 512;
    T best[kStrip];
    std::int32_t places[kStrip];
    for (std::int64_t first = 0; first < terms.length; first += kStrip) {
      const std::int64_t count = std::min(kStrip, terms.length - first);
      std::fill_n(best, count, R::identity());
      std::fill_n(places, count, 0);
      for (std::int32_t row = 0; row < terms.rows; ++row) {
        const T* const x = Values::row_of(terms, row) + first;
        PLAIT_INDEPENDENT
        for (std::int64_t i = 0; i < count; ++i) {
          const T value = x[i];
          const T old = best[i];
          places[i] = std::max(places[i], row * R::beats(value, old));
          best[i] = R::combine(value, old);
        }
      }
      Total* const totals = reinterpret_cast<Total*>(bytes) + first;
      for (std::int64_t i = 0; i < count; ++i) {
        const Total found = {best[i], terms.first_index + places[i]};
        totals[i] = totals[i].index == INT64_MAX ? found : R::better(totals[i], found);
      }
    }
  }

  static void merge(std::byte* bytes, const std::byte* others, std::int64_t count) {
    auto* const totals = reinterpret_cast<Total*>(bytes);
    for (std::int64_t i = 0; i < count; ++i) {
      totals[i] = R::better(totals[i], reinterpret_cast<const Total*>(others)[i]);
    }
  }
};

const ReduceKernels* choose(Reduction op, ScalarType type) {
  return math::with_reducer(op, type, []<class R, class T>() {
    using K = std::conditional_t<R::kGivesIndex, IndexKernels<R, T>, Kernels<R, T>>;
    static constexpr ReduceKernels kKernels = {sizeof(typename K::Total), K::start, K::take_rows,
                                               K::take_columns, K::merge};
    return &kKernels;
  });
}

template <Reduction kOp>
float fold_floats(const float* x, std::int64_t count) {
  return Kernels<math::Reducer<kOp, float>, float>::fold(x, count, 0);
}

const FloatReductions* for_floats() {
  static constexpr FloatReductions kKernels = {fold_floats<Reduction::Sum>,
                                               fold_floats<Reduction::Largest>};
  return &kKernels;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

const ReduceKernels& reduce_kernels(detail::Reduction op, ScalarType type) {
  return *PLAIT_DISPATCH(choose)(op, type);
}

const FloatReductions& float_reductions() { return *PLAIT_DISPATCH(for_floats)(); }

}  // namespace plait::cpu
#endif
