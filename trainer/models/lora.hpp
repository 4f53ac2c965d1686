// LoRA: trains a pair of low-rank matrices beside each chosen linear layer of a frozen model.
// Adapters are saved and loaded in the format of Hugging Face's PEFT.
#pragma once

#include "store/base/files.hpp"
#include "trainer/models/language_model.hpp"
#include "trainer/models/lora_settings.hpp"

namespace waypost::trainer {

inline constexpr const char* adapter_config_file = "adapter_config.json";
inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";

/// Freezes the model and adds a pair to each target, drawn from LibTorch's default generator. From
/// then on the model is saved as an adapter that names `base`. Returns the settings with their
/// defaults filled in. Throws `invalid` for a target that is no layer's name.
LoraSettings add_lora(LanguageModel& model, LoraSettings settings, const Path& base);

/// Returns the folder of the model that an adapter says it was trained on. Throws `not_found` if
/// that folder is not here.
Path base_of_adapter(const Path& adapter);

/// Throws `invalid` if the adapter uses an option of PEFT's that is not supported.
LoraSettings settings_of_adapter(const Path& adapter);

/// Adds a saved adapter to its base model. Throws `invalid` if the adapter does not fit the model,
/// or uses an option of PEFT's that is not supported.
void load_lora(LanguageModel& model, const Path& adapter);

}  // namespace waypost::trainer
