#include "uploader/sync/uploader_stamp.hpp"

#include <algorithm>
#include <sstream>
#include <vector>

#include "store/base/text.hpp"

namespace waypost::uploader {

UploaderStamp parse_stamp(const std::string& text) {
  constexpr std::size_t fixed_fields = 6;
  std::vector<std::string> fields;
  std::istringstream stream(text);
  for (std::string field; std::getline(stream, field, '/');) fields.push_back(field);
  fields.resize(std::max(fields.size(), fixed_fields));

  const auto last_trained = store::parse_number<std::int64_t>(fields[1]);
  const auto watermark = store::parse_number<std::int64_t>(fields[2]);
  const auto written = store::parse_number<std::int64_t>(fields[3]);
  UploaderStamp stamp{
      .text = text, .token = fields[0], .last_trained_ms = last_trained.value_or(0)};
  if (!last_trained || !watermark || !written) return stamp;
  if (*watermark >= 0) stamp.watermark_ms = watermark;
  stamp.written_ms = std::max<std::int64_t>(*written, 0);
  stamp.writer = fields[4];
  stamp.serial = store::parse_number<std::uint64_t>(fields[5]).value_or(0);
  for (std::size_t index = fixed_fields; index < fields.size(); ++index) {
    const std::size_t equals = fields[index].find('=');
    const auto record = store::parse_number<std::uint64_t>(fields[index].substr(equals + 1));
    if (equals != std::string::npos && record)
      stamp.delivered[fields[index].substr(0, equals)] = *record;
  }
  return stamp;
}

std::string format_stamp(const UploaderStamp& stamp) {
  constexpr std::size_t bytes_max = 900;
  std::string text =
      concat(stamp.token, "/", stamp.last_trained_ms, "/", stamp.watermark_ms.value_or(-1), "/",
             stamp.written_ms, "/", stamp.writer, "/", stamp.serial);
  for (auto entry = stamp.delivered.rbegin();
       entry != stamp.delivered.rend() && text.size() < bytes_max; ++entry)
    text += concat("/", entry->first, "=", entry->second);
  return text;
}

}  // namespace waypost::uploader
