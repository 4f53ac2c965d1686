#pragma once

#include <optional>
#include <string>
#include <vector>

#include "uploader/protocol.hpp"

// An experiment's details have three forms: the store's, a request's, and an archive's message.
namespace waypost::uploader {

/// Empty for a topic that Comet has no place for.
std::optional<HttpRequest> detail_request(const Protocol& protocol, const std::string& topic,
                                          const store::Json& value, std::int64_t time_ms);
bool is_known_topic(const std::string& topic);

/// Objects with `type` and `payload`.
std::vector<store::Json> detail_messages(const std::string& topic, const store::Json& value,
                                         std::int64_t time_ms);

/// The body of a `detail` event, if the message is one.
std::optional<store::Json> detail_of_message(const std::string& type, const store::Json& payload);

}  // namespace waypost::uploader
