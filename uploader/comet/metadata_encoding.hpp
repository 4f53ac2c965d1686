// An experiment's metadata in Comet's forms. A topic, such as the host or the git commit, has
// three: the store's, a request's, and an archive's message. To deliver a new topic, add a row to
// `forms` in metadata_encoding.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "uploader/destination/metadata_item.hpp"

namespace waypost::uploader {

/// Comet's `ServerTraits::metadata_items`. Topics for which Comet has no place are left out.
std::vector<MetadataItem> comet_metadata_items(const store::Experiment& experiment);

/// Returns a parameter as an entry of a batch.
Json parameter_entry(const MetadataItem& parameter);

struct DetailWrite {
  /// The route below the server's root.
  std::string_view route;
  Json body;
  bool is_put = false;
};

/// Returns the request for a topic, which must be one that `comet_metadata_items` lists.
DetailWrite detail_write(const std::string& topic, const Json& value, std::int64_t time_ms);

/// Returns the archive's messages for a topic, as objects with `type` and `payload`.
std::vector<Json> detail_messages(const std::string& topic, const Json& value,
                                  std::int64_t time_ms);

/// The reverse: returns the body of a `detail` event, if the message is about a topic.
std::optional<Json> detail_of_message(const std::string& type, const Json& payload);

}  // namespace waypost::uploader
