#include <waypost/reader.hpp>

#include "store/experiment.hpp"
#include "store/settings.hpp"
#include "store/store.hpp"
#include "store/text.hpp"

namespace waypost {

struct Reader::Impl {
  store::Experiment experiment;
};

Reader::Reader(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

std::string Reader::key() const { return impl_->experiment.key(); }
State Reader::state() const { return impl_->experiment.state(); }
const std::vector<std::string>& Reader::problems() const { return impl_->experiment.problems(); }

Curve Reader::series(std::string_view name, std::string_view context, std::optional<int> rank) {
  const auto& all = impl_->experiment.history().series;
  const auto found = all.lower_bound({std::string(name), std::string(context), rank.value_or(0)});
  if (found == all.end() || found->first.name != name || found->first.context != context ||
      found->first.rank != rank.value_or(found->first.rank)) {
    throw Error(ErrorKind::not_found,
                store::concat(key(), " has no series ", store::in_quotes(name),
                              " of that context and rank; `waypost show` lists its series"));
  }
  return impl_->experiment.curve(found->first);
}

Reader open(std::string_view key, const std::filesystem::path& store) {
  const store::Store found(store, store::Settings());
  return Reader(std::make_unique<Reader::Impl>(
      Reader::Impl{store::Experiment(found.folder_of(found.resolve(key)))}));
}

}  // namespace waypost
