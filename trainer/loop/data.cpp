// Implements the datasets of <waypost/trainer/data.hpp>, and the default way to collate a batch.

#include <algorithm>

#include <waypost/trainer/data.hpp>

#include "store/base/text.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/base/padding.hpp"

namespace waypost {

Tensors Dataset::collate(const std::vector<Tensors>& examples) const {
  std::map<std::string, std::vector<torch::Tensor>> rows;
  for (const Tensors& example : examples) {
    for (const auto& [name, tensor] : example) rows[name].push_back(tensor.unsqueeze(0));
  }
  Tensors batch;
  for (const auto& [name, parts] : rows) {
    if (parts.size() != examples.size()) {
      throw Error(ErrorKind::invalid, concat("only some examples have the tensor ",
                                             store::in_quotes(name), "; give it to all"));
    }
    batch[name] = trainer::join_padded(parts, name == "labels" ? no_label : 0);
  }
  return batch;
}

TensorDataset::TensorDataset(Tensors tensors) : tensors_(std::move(tensors)) {
  const auto fits = [this](const Tensors::value_type& one) {
    return one.second.dim() > 0 && one.second.size(0) == tensors_.begin()->second.size(0);
  };
  trainer::require(!tensors_.empty() && std::ranges::all_of(tensors_, fits),
                   "a TensorDataset needs tensors that have equally many rows");
}

std::optional<std::int64_t> TensorDataset::size() const { return tensors_.begin()->second.size(0); }

std::optional<Tensors> TensorDataset::example(std::int64_t index, std::uint64_t /*seed*/) {
  if (index >= size()) return std::nullopt;
  Tensors row;
  for (const auto& [name, tensor] : tensors_) row[name] = tensor[index];
  return row;
}

std::optional<Tensors> StreamDataset::example(std::int64_t index, std::uint64_t /*seed*/) {
  if (!next_ || index < next_index_) {
    next_ = open_();
    next_index_ = 0;
  }
  while (std::optional<Tensors> one = next_()) {
    if (next_index_++ == index) return one;
  }
  next_ = nullptr;
  return std::nullopt;
}

}  // namespace waypost
