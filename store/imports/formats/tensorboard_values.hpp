#pragma once

#include <optional>
#include <string_view>

#include "store/base/json.hpp"

// The messages inside a TensorBoard summary. Both throw `damaged`.
namespace waypost::store::imports {

/// Of a `TensorProto`. Empty unless it is one real number.
std::optional<double> scalar_of_tensor(std::string_view tensor);

/// Of an `HParamsPluginData`: a map, which is empty unless the message starts a session.
Json hyperparameters_of(std::string_view content);

}  // namespace waypost::store::imports
