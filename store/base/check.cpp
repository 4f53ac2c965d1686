#include "store/base/check.hpp"

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "store/base/environment.hpp"
#include "store/base/text.hpp"

namespace waypost::store {

void fail_check(const char* file, int line, const char* condition) {
  const std::string message =
      concat("internal error at ", file, ":", line, ": ", condition, " does not hold");
  if (get_env("WAYPOST_ABORT_ON_CHECK").empty()) throw std::logic_error(message);
  std::fprintf(stderr, "waypost: %s\n", message.c_str());
  std::abort();
}

}  // namespace waypost::store
