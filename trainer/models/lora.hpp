#pragma once

#include "store/base/files.hpp"
#include "trainer/models/language_model.hpp"
#include "trainer/models/lora_settings.hpp"

namespace waypost::trainer {

inline constexpr const char* adapter_config_file = "adapter_config.json";

/// Freezes the model, and puts a pair beside each target, drawn from LibTorch's default generator.
/// From then on the model is saved as PEFT saves an adapter. Returns the settings with their
/// defaults filled in. Throws `invalid` for a target that is no layer's name.
LoraSettings add_lora(LanguageModel& model, LoraSettings settings, const store::Path& base);

/// The folder of the model that an adapter was trained on.
store::Path base_of_adapter(const store::Path& adapter);

/// Adds a saved adapter to its base.
void load_lora(LanguageModel& model, const store::Path& adapter);

}  // namespace waypost::trainer
