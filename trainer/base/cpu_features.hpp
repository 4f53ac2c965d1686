// Asks whether the CPU can multiply in bf16, which decides how fused/ runs `precision=bf16`.
#pragma once

#include <cstdlib>

namespace waypost::trainer {

/// Tests for AVX-512 BF16, which every CPU with AMX has too. The tests set a variable to take the
/// native path on a CPU without it.
inline bool has_native_bf16() {
  static const bool is_pretended = std::getenv("WAYPOST_TEST_NATIVE_BF16") != nullptr;
  if (is_pretended) return true;
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

}  // namespace waypost::trainer
