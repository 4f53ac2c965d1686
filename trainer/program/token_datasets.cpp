#include "trainer/program/token_datasets.hpp"

#include "store/base/text.hpp"
#include "trainer/base/device.hpp"

namespace waypost::trainer {

std::optional<Tensors> TokenDataset::example(std::int64_t index, std::uint64_t /*seed*/) {
  std::vector<std::int64_t> inputs;
  std::vector<std::int64_t> labels;
  std::vector<std::int64_t> positions;
  for (const auto& [tokens, is_learned] : rows_->row(index)) {
    for (std::size_t next = 1; next < tokens.size(); ++next) {
      inputs.push_back(tokens[next - 1]);
      labels.push_back(is_learned[next] != 0 ? tokens[next] : no_label);
      positions.push_back(static_cast<std::int64_t>(next) - 1);
    }
  }
  Tensors row{{"input_ids", torch::tensor(inputs)}, {"labels", torch::tensor(labels)}};
  if (rows_->is_packed()) row["position_ids"] = torch::tensor(positions);
  return row;
}

Tensors TokenDataset::collate(const std::vector<Tensors>& examples) const {
  Tensors batch = Dataset::collate(examples);
  for (const char* const name : {"labels", "position_ids"}) {
    if (batch.contains(name)) batch[concat(host_prefix, name)] = batch.at(name);
  }
  return batch;
}

}  // namespace waypost::trainer
