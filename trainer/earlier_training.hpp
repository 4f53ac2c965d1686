#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/config.hpp"
#include "trainer/corpus.hpp"

// Whether a config fits what its experiment has trained so far. A checkpoint's shape is all that
// its weights only make sense with: the model's sizes and the alphabet.
namespace waypost::trainer {

void save_shape(const std::filesystem::path& checkpoint, const Config& config,
                const Corpus& corpus);

/// Throws `invalid`, naming what differs.
void require_same_shape(const std::filesystem::path& checkpoint, const Config& config,
                        const Corpus& corpus);

/// The same for the last checkpoint of the config's key, before a run starts, so that a mistyped
/// command does not leave a finished experiment as failed.
void refuse_other_shape_early(const Config& config, const Corpus& corpus);

/// Such as "parameter seed changed from 1 to 2".
std::vector<std::string> changed_settings(const std::filesystem::path& experiment,
                                          const Config& config);

}  // namespace waypost::trainer
