// Saves a model's weights in a checkpoint, and reads them back bit for bit.
//
// The model's own file is the result, and has each tensor in the type of `SavedModel::types`. Where
// training uses another type, `exact_weights_file` has what a resume needs besides: the lower 16
// bits of an fp32 tensor that was rounded to bf16 (base/rounding.hpp), and otherwise the whole
// tensor.
#pragma once

#include <filesystem>

#include <waypost/trainer/model.hpp>

namespace waypost::trainer {

/// Writes `weights`, which are contiguous copies of the model's.
void save_weights(const SavedModel& model, const Tensors& weights,
                  const std::filesystem::path& checkpoint);

/// Throws `invalid`, naming the tensor, if one of `weights` that the model trains is not finite.
void require_finite(const SavedModel& model, const Tensors& weights, std::int64_t step);

/// Throws `invalid` unless the checkpoint's tensors have exactly the model's names and shapes.
void require_same_tensors(const SavedModel& model, const std::filesystem::path& checkpoint);
/// Makes the same check, and copies the checkpoint's weights into the model's own tensors.
void load_weights(const SavedModel& model, const std::filesystem::path& checkpoint);

}  // namespace waypost::trainer
