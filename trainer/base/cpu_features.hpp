// Asks how the CPU can multiply in bf16.
#pragma once

namespace waypost::trainer {

/// Tests for AVX-512 BF16, which every CPU with AMX has too.
inline bool has_native_bf16() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

/// Tests for Intel's matrix unit.
inline bool has_amx() {
#ifdef __x86_64__
  return __builtin_cpu_supports("amx-bf16");
#else
  return false;
#endif
}

}  // namespace waypost::trainer
