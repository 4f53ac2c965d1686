#include "uploader/comet/read_api.hpp"

#include <algorithm>

#include "uploader/comet/encoding.hpp"

namespace waypost::uploader {
namespace {

using store::Json;

/// The read that shows a detail, or empty.
std::string read_for(const MetadataItem& detail) {
  switch (detail.kind) {
    case MetadataItem::Kind::parameter:
      return "parameters";
    case MetadataItem::Kind::other:
      return "log-other";
    case MetadataItem::Kind::tags:
      return "tags";
    case MetadataItem::Kind::html:
      return "html";
    case MetadataItem::Kind::topic:
      break;
  }
  return detail.name == "graph" ? "graph" : "";
}

std::optional<bool> shows(const Json& reply, const std::string& what, const MetadataItem& detail) {
  if (!reply.is_object()) return std::nullopt;
  const Json& held = field_of(reply, what);
  if (detail.kind != MetadataItem::Kind::tags) {
    const bool is_blank =
        detail.value.is_string() && detail.value.get_ref<const std::string&>().empty();
    return is_blank || !text_field(reply, what).empty();
  }
  return std::ranges::all_of(
      detail.value, [&](const Json& tag) { return std::count(held.begin(), held.end(), tag) > 0; });
}

}  // namespace

std::optional<Listing> listing_of(const Json& reply, const char* list, const char* name) {
  if (!field_of(reply, list).is_array()) return std::nullopt;
  Listing listing;
  for (const Json& entry : reply.at(list)) listing.emplace(text_field(entry, name), entry);
  return listing;
}

Task<RequestResult> read_back(Client& client, const CometRequests& protocol,
                              const HttpRequest& request) {
  return client.call_a_few_times(request, protocol.read("metadata"), 10);
}

Task<std::optional<Listing>> read_values(Client& client, const CometRequests& protocol,
                                         std::string what) {
  const HttpRequest request = protocol.read(what);
  const RequestResult answer = co_await read_back(client, protocol, request);
  co_return listing_of(answer.body, "values", "name");
}

Task<std::optional<Listing>> read_assets(Client& client, const CometRequests& protocol) {
  const HttpRequest request = protocol.read("asset/list");
  const RequestResult answer = co_await read_back(client, protocol, request);
  co_return listing_of(answer.body, "assets", "assetId");
}

bool is_listed_whole(const Listing& assets, const OutgoingFile& file) {
  const auto listed = assets.find(file.asset.label.id);
  return listed != assets.end() &&
         (!file.uri.empty() ||
          number_field(listed->second, "fileSize") == static_cast<double>(file.digest.bytes));
}

Task<std::vector<std::optional<bool>>> find_details(Client& client, const CometRequests& protocol,
                                                    const std::vector<MetadataItem>& details) {
  std::map<std::string, std::optional<Listing>> listings;
  std::vector<std::optional<bool>> found;
  for (const MetadataItem& detail : details) {
    const std::string what = read_for(detail);
    found.emplace_back();
    if (detail.kind == MetadataItem::Kind::parameter || detail.kind == MetadataItem::Kind::other) {
      if (!listings.contains(what)) {
        std::optional<Listing> listing = co_await read_values(client, protocol, what);
        listings[what] = std::move(listing);
      }
      const std::optional<Listing>& listing = listings[what];
      if (listing) found.back() = listing->contains(detail.name);
    } else if (!what.empty()) {
      const HttpRequest request = protocol.read(what);
      const RequestResult answer = co_await read_back(client, protocol, request);
      if (answer.is_accepted()) found.back() = shows(answer.body, what, detail);
    }
  }
  co_return found;
}

}  // namespace waypost::uploader
