// Parses the replies of Comet's REST API for reading. The destination uses these functions to
// reconcile and verify, and pull/ uses them to bring an experiment home. They make no request, and
// take any JSON.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "uploader/destination/destination.hpp"

namespace waypost::uploader {

/// The objects of a list in a reply, by one of their fields.
using Listing = std::map<std::string, Json>;

/// Indexes the array `reply[list]` by the field `name`. Empty if the reply has no such array.
std::optional<Listing> listing_of(Json reply, const char* list, const char* name);

/// Returns the latest value of a listed parameter or other, or an empty string if there is none.
std::string current_text(const Listing& values, const std::string& name);

/// Points by the name that Comet shows, and by context.
using ShownSeries = std::map<std::pair<std::string, std::string>, std::vector<RemoteSeries::Entry>>;

/// Sorts the points of a reply to `read_metric` or `read_all_metrics` into their series.
ShownSeries series_in(const Json& reply);

/// Comet shows a metric that has a context as `<context>_<name>`.
std::string shown_name(const std::string& name, const std::string& context);

/// Returns the warning in a run's metadata, if Comet has marked the run as throttled.
std::optional<std::string> throttle_message_in(const Json& metadata);

/// Whether Comet answered `read_metric`, and with so few points that it cannot have thinned them.
bool shows_whole_series(const RequestResult& result, const ServerLimits& limits);

}  // namespace waypost::uploader
