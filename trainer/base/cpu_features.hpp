#pragma once

#include <cstdlib>

namespace waypost::trainer {

/// AVX-512 BF16, which every CPU with AMX has too.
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
