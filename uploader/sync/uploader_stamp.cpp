#include "uploader/sync/uploader_stamp.hpp"

#include <algorithm>
#include <sstream>

#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"

namespace waypost::uploader {

UploaderStamp UploaderStamp::among(const std::optional<Listing>& others) {
  if (!others || !others->contains(marker_name)) return {};
  UploaderStamp marker{.text = text_field(others->at(marker_name), "valueCurrent")};
  std::istringstream fields(marker.text);
  std::int64_t reach_ms = -1;
  std::getline(fields, marker.token, '/');
  ((fields >> marker.newest_ms).ignore() >> reach_ms).ignore() >> marker.time_ms;
  if (fields && reach_ms >= 0) marker.reach_ms = reach_ms;
  marker.time_ms = std::max<std::int64_t>(marker.time_ms, 0);
  std::getline(fields.ignore(), marker.writer, '/') >> marker.serial;
  std::uint64_t record = 0;
  for (std::string attempt; std::getline(fields.ignore(), attempt, '=') >> record;)
    marker.delivered[attempt] = record;
  return marker;
}

std::string UploaderStamp::encode() const {
  // Comet cuts a value at 1,000 characters, so only the latest attempts are listed.
  constexpr std::size_t bytes_max = 900;
  std::string encoded = store::concat(token, "/", newest_ms, "/", reach_ms.value_or(-1), "/",
                                      time_ms, "/", writer, "/", serial);
  for (auto entry = delivered.rbegin(); entry != delivered.rend() && encoded.size() < bytes_max;
       ++entry) {
    encoded += store::concat("/", entry->first, "=", entry->second);
  }
  return encoded;
}

}  // namespace waypost::uploader
