// Names and values in the form in which Comet takes them and gives them back. Uploads and offline
// archives share these. The ledger's ids and fingerprints are derived from this form, so a change
// here makes the next upload send the affected metadata again.
#pragma once

#include <string>

#include "store/read/experiment.hpp"
#include "store/read/metadata.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {

/// Cuts a name to Comet's 100 characters. A name that is cut gets a hash, so that two do not become
/// one.
std::string comet_name(const std::string& name);
/// Cuts a text to Comet's 1,000 characters.
std::string comet_text(std::string text);
/// Comet takes scalars, and for parameters lists of them. Anything else becomes its JSON text.
Json comet_value(const Json& value, bool allows_list);

/// Returns the series' name, with `rankN/` before it for any rank but 0.
std::string metric_name_of(const store::SeriesKey& key);
/// Joins the parts of a nested name with vertical bars.
std::string parameter_name_of(const store::ParameterValue& parameter);
/// The reverse: returns an entry of a `params` event. A context goes before the name, as Comet
/// shows it. Throws `invalid` for a name that a store cannot hold.
Json parameter_from_comet(const std::string& name, Json value, Json extras);

/// Appends a point's `metricValue`, `step` and `epoch`, as fields of a JSON object.
void append_point_fields(std::string& json, const store::Point& point,
                         const store::Experiment& experiment);

}  // namespace waypost::uploader
