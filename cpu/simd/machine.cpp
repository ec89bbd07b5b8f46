#include "cpu/simd/machine.h"

#include "cpu/simd/targets.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#elif HWY_ARCH_ARM_A64 && HWY_OS_LINUX
#include <sys/auxv.h>
#endif

namespace plait::cpu {

// A target needs every extension that Highway lets the compiler use in it.
#if HWY_ARCH_X86

// Not __builtin_cpu_supports: its table is in libgcc.a, which Rust's linker line leaves out.
std::int64_t targets_of_machine() {
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  if (!has(ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_PCLMUL | bit_AES))
    return 0;
  if (!has(ecx, bit_AVX | bit_FMA | bit_F16C | bit_OSXSAVE)) return HWY_SSE4;

  constexpr unsigned kSystemSavesXmmAndYmm = 0b110;
  asm volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  const bool has_avx2 = has(eax, kSystemSavesXmmAndYmm) &&
                        __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
                        has(ebx, bit_AVX2 | bit_BMI | bit_BMI2);
  return has_avx2 ? HWY_AVX2 | HWY_SSE4 : HWY_SSE4;
}

#elif HWY_ARCH_ARM_A64 && HWY_OS_LINUX

std::int64_t targets_of_machine() { return (getauxval(AT_HWCAP) & HWCAP_AES) != 0 ? HWY_NEON : 0; }

#else

std::int64_t targets_of_machine() { return 0; }

#endif

}  // namespace plait::cpu
