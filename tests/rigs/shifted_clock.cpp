// A preloaded library that moves this process's wall clock by `CLOCK_SHIFT_SECONDS`, as on a host
// whose clock is wrong. The times of files stay true.

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock,
                                                            timespec* time) noexcept {
  const auto status = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  const char* const shift = std::getenv("CLOCK_SHIFT_SECONDS");
  if (clock == CLOCK_REALTIME && shift != nullptr) time->tv_sec += std::strtol(shift, nullptr, 10);
  return status;
}
