#include "store/format/version.hpp"

#include <algorithm>
#include <array>

#include "store/base/json.hpp"

namespace waypost::store {

bool fits_first_version(EventKind kind, std::string_view json) {
  using enum EventKind;
  constexpr std::array unchanged{heartbeat, dropped, import, params, name, tags,
                                 other,     detail,  text,   html,   file, link};
  // The writer asks this for each line of output, so a body is parsed only where that can matter.
  const auto field = [&](const char* key) {
    return json.find(key) == std::string_view::npos ? Json()
                                                    : parse_stored_json(json).value(key, Json());
  };
  switch (kind) {
    case start:
      return field("source") != "maintenance";
    case end:
      return field("state") != "unknown";
    case output:
      return field("copy").is_null();
    case checkpoint:
      return field("higher_is_better").is_boolean();
    case prune:
      return field("files").is_null();
    case rewind:
      return field("launches").is_null();
    default:
      return std::ranges::count(unchanged, kind) > 0;
  }
}

}  // namespace waypost::store
