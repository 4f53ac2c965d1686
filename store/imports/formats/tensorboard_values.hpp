// Decodes the protobuf messages inside a TensorBoard summary, for tensorboard_file.hpp. Both
// functions throw `damaged` for malformed bytes.
#pragma once

#include <optional>
#include <string_view>

#include "store/base/json.hpp"

namespace waypost::store::imports {

/// Returns the value of a `TensorProto` that holds exactly one real number.
std::optional<double> scalar_of_tensor(std::string_view tensor);

/// Returns the hyperparameters in an `HParamsPluginData` as an object, which is empty unless the
/// message starts a session.
Json hyperparameters_of(std::string_view content);

}  // namespace waypost::store::imports
