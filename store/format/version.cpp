#include "store/format/version.hpp"

#include <algorithm>
#include <array>

#include "store/format/event_kind.hpp"

namespace waypost::store {

bool fits_first_version(std::string_view kind, const Json& body) {
  using enum EventKind;
  constexpr std::array unchanged{heartbeat, dropped, import, params, name, tags,
                                 other,     detail,  text,   html,   file, link};
  switch (const EventKind known = parse_event_kind(kind)) {
    case start:
      return body.value("source", "") != "maintenance";
    case end:
      return body.value("state", "") != "unknown";
    case output:
      return !body.contains("copy");
    case checkpoint:
      return body.value("higher_is_better", Json()).is_boolean();
    case prune:
      return !body.contains("files");
    case rewind:
      return !body.contains("launches");
    default:
      return std::ranges::count(unchanged, known) > 0;
  }
}

}  // namespace waypost::store
