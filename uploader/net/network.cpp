#include "uploader/net/network.hpp"

#include <algorithm>
#include <cmath>

#include "store/base/text.hpp"

namespace waypost::uploader {

std::optional<Duration> delay_asked_for(std::string_view custom_header,
                                        std::int64_t standard_seconds) {
  constexpr double seconds_max = 3600;
  double seconds = store::parse_number<double>(custom_header).value_or(0);
  if (!(seconds > 0)) seconds = static_cast<double>(standard_seconds);
  if (seconds <= 0) return std::nullopt;
  return Duration(std::llround(std::ceil(std::min(seconds, seconds_max) * 1000)));
}

}  // namespace waypost::uploader
