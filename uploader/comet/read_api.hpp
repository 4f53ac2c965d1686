#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "uploader/comet/comet_requests.hpp"
#include "uploader/net/client.hpp"
#include "uploader/plan/metadata_items.hpp"
#include "uploader/plan/outgoing_files.hpp"

// What Comet says that it has of an experiment, besides points. These throw `UploadAborted`.
namespace waypost::uploader {

/// The objects of a list in a reply, by one of their fields.
using Listing = std::map<std::string, store::Json>;

std::optional<Listing> listing_of(const store::Json& reply, const char* list, const char* name);

/// A read that keeps failing while the server answers others comes back as it last went.
Task<RequestResult> read_back(Client& client, const CometRequests& protocol,
                              const HttpRequest& request);

/// `parameters`, `log-other` or `metrics/summary`, by name. Empty if Comet would not say.
Task<std::optional<Listing>> read_values(Client& client, const CometRequests& protocol,
                                         std::string what);
/// By id.
Task<std::optional<Listing>> read_assets(Client& client, const CometRequests& protocol);
/// Whether the assets have the file's id with its size, which alone proves that Comet has the file.
bool is_listed_whole(const Listing& assets, const OutgoingFile& file);

/// For each detail, whether Comet has one of that name. Empty where it cannot be read back.
Task<std::vector<std::optional<bool>>> find_details(Client& client, const CometRequests& protocol,
                                                    const std::vector<MetadataItem>& details);

}  // namespace waypost::uploader
