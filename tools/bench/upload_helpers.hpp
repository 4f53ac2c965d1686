#pragma once

#include <span>
#include <string>

// What upload.py needs of C++. Each takes the words after its option, and returns an exit status.
namespace waypost::bench {

/// `--record STORE EXPERIMENTS STEPS METRICS CHECKPOINT_BYTES`
int record_experiments(std::span<const std::string> words);

/// `--cost FILE COMMAND...` runs the command, and writes its CPU seconds and peak bytes.
int note_cost(std::span<const std::string> words);

}  // namespace waypost::bench
