#include "tools/ui/http.hpp"

#include <algorithm>

#include "uploader/net/url.hpp"

namespace waypost::ui {

std::optional<std::string> Request::parameter(std::string_view name) const {
  std::string_view rest = target;
  for (std::size_t mark = rest.find('?'); mark != std::string_view::npos; mark = rest.find('&')) {
    rest.remove_prefix(mark + 1);
    if (!rest.starts_with(name) || !rest.substr(name.size()).starts_with('=')) continue;
    std::string value(rest.substr(0, rest.find('&')).substr(name.size() + 1));
    std::ranges::replace(value, '+', ' ');
    return uploader::percent_decode(value);
  }
  return std::nullopt;
}

std::string Request::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

}  // namespace waypost::ui
