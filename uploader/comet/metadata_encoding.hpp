#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/base/json.hpp"

// An experiment's details have three forms: the store's, a request's, and an archive's message.
namespace waypost::uploader {

/// Whether Comet has a place for it.
bool is_known_topic(const std::string& topic);

struct DetailWrite {
  /// Below the server's root.
  std::string_view route;
  store::Json body;
  bool is_put = false;
};

/// For a known topic.
DetailWrite detail_write(const std::string& topic, const store::Json& value, std::int64_t time_ms);

/// Objects with `type` and `payload`.
std::vector<store::Json> detail_messages(const std::string& topic, const store::Json& value,
                                         std::int64_t time_ms);

/// The body of a `detail` event, if the message is one.
std::optional<store::Json> detail_of_message(const std::string& type, const store::Json& payload);

}  // namespace waypost::uploader
