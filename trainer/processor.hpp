#pragma once

namespace waypost::trainer {

/// AVX-512 BF16, which every CPU with AMX has too.
inline bool has_native_bf16() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

}  // namespace waypost::trainer
