#include <algorithm>

#include "core/src/ops/math/generate.h"
#include "cpu/ops/kernels.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/ops/generate_kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/simd/formulas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace math = detail::math;

constexpr std::int64_t kBatch = 64;
using Words = std::uint64_t[4][kBatch];

/// Of the counters from `first` on. Only the low half of each word counts.
void draw(Words& words, math::Philox philox, std::uint64_t first) {
#if HWY_TARGET == HWY_SCALAR
  for (std::int64_t i = 0; i < kBatch; ++i) {
    const math::RandomBits bits = philox(first + i);
    for (int word = 0; word < 4; ++word) words[word][i] = bits.words[word];
  }
#else
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<std::uint64_t> d;
  const hn::ScalableTag<std::uint32_t> halves;
  const auto times = [&](auto v, std::uint32_t factor) HWY_ATTR {
    return hn::MulEven(hn::BitCast(halves, v), hn::Set(halves, factor));
  };
  for (std::size_t i = 0; i < kBatch; i += hn::Lanes(d)) {
    auto w0 = hn::Set(d, first + i) + hn::Iota(d, 0);
    auto w1 = hn::ShiftRight<32>(w0);
    auto w2 = hn::Zero(d);
    auto w3 = w2;
#pragma GCC unroll 10
    for (std::uint32_t round = 0; round < math::Philox::kRounds; ++round) {
      const auto one = times(w0, math::Philox::kFirstFactor);
      const auto other = times(w2, math::Philox::kSecondFactor);
      w0 = hn::ShiftRight<32>(other) ^ (w1 ^ hn::Set(d, philox.first_key(round)));
      w2 = hn::ShiftRight<32>(one) ^ (w3 ^ hn::Set(d, philox.second_key(round)));
      w1 = other;
      w3 = one;
    }
    for (int word = 0; const auto& each : {w0, w1, w2, w3}) hn::StoreU(each, d, words[word++] + i);
  }
#endif
}

template <detail::Generated kKind, class T>
void generate(std::byte* bytes, const detail::GeneratePlan& shared, std::int64_t first,
              std::int64_t count) {
  const detail::GeneratePlan plan = shared;  // which the output cannot alias
  T* const out = reinterpret_cast<T*>(bytes);
  Words words = {};
  for (std::int64_t done = 0; done < count; done += kBatch) {
    if (math::kIsRandom<kKind>) draw(words, {plan.seed}, plan.counter + first + done);
    const std::int64_t length = std::min(kBatch, count - done);
    for (std::int64_t i = 0; i < length; ++i) {
      constexpr auto kLow = math::Philox::low;
      const math::RandomBits bits = {
          {kLow(words[0][i]), kLow(words[1][i]), kLow(words[2][i]), kLow(words[3][i])}};
      out[done + i] =
          math::generated<kKind, T>(math::Target<kFused>(), plan, first + done + i, bits);
    }
  }
}

GenerateKernel choose(const detail::GeneratePlan& plan) {
  return math::with_generated(
      plan, []<detail::Generated kKind, class T>() { return &generate<kKind, T>; });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
plait::cpu::GenerateKernel plait::cpu::generate_kernel(const detail::GeneratePlan& plan) {
  return PLAIT_DISPATCH(choose)(plan);
}
#endif
