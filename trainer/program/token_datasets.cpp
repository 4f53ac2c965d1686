#include "trainer/program/token_datasets.hpp"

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

}  // namespace waypost::trainer
