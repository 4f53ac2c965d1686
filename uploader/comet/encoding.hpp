#pragma once

#include <optional>
#include <span>
#include <string>

#include "store/read/experiment.hpp"
#include "store/read/metadata.hpp"

// Names and values, in the form that Comet takes them and gives them back.
namespace waypost::uploader {

/// Within Comet's 100 characters. A name that is cut gets a hash, so that two do not become one.
std::string wire_name(const std::string& name);
/// Within its 1,000.
std::string wire_text(std::string text);
/// Comet takes scalars, and for parameters lists of them. Anything else goes as its JSON text.
store::Json wire_value(const store::Json& value, bool allows_list);

/// With `rankN/` before it for any rank but 0.
std::string metric_name_of(const store::SeriesKey& key);
/// Nested names are joined with a vertical bar.
std::string parameter_name_of(const store::ParameterValue& parameter);
/// The reverse: an entry of a `params` event. A context goes before the name, as Comet shows it.
store::Json parameter_from_wire(const std::string& name, store::Json value, store::Json extras);

/// Appends a point's `metricValue`, `step` and `epoch`, as fields of a JSON object.
void append_point_fields(std::string& json, const store::Point& point,
                         const store::Experiment& experiment);

// Replies and archives are not trusted, so these take any JSON.

/// Null unless `object` is one, and has the field.
const store::Json& field_of(const store::Json& object, std::string_view name);
/// Empty unless the field is text.
std::string text_field(const store::Json& object, std::string_view name);
/// Comet gives some numbers as text.
std::optional<double> number_field(const store::Json& object, std::string_view name);
/// Without any fraction. Empty if it does not fit.
std::optional<std::int64_t> integer_field(const store::Json& object, std::string_view name);
/// Unix milliseconds, or `fallback` for what cannot be a time.
std::int64_t time_field(const store::Json& object, std::string_view name, std::int64_t fallback);

}  // namespace waypost::uploader
