// Implements the public `Reader` on top of `store::Experiment`. Names are looked up by the same
// code as in the commands and in Python, so that all readers agree.
#include <waypost/reader.hpp>

#include "agent/start/run_config.hpp"
#include "store/config/settings.hpp"
#include "store/index/series_index.hpp"
#include "store/index/store.hpp"
#include "store/read/experiment.hpp"
#include "store/read/series_order.hpp"

namespace waypost {

struct Reader::Impl {
  store::Experiment experiment;
  Partial partial;
  store::SeriesIndex series{experiment.history()};
};

Reader::Reader(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

std::string Reader::key() const { return impl_->experiment.key(); }
State Reader::state() const { return impl_->experiment.state(); }
const std::vector<std::string>& Reader::problems() const { return impl_->experiment.problems(); }

Curve Reader::series(std::string_view name, std::string_view context, std::optional<int> rank) {
  store::Experiment& experiment = impl_->experiment;
  const auto require_whole = [&] {
    if (impl_->partial == Partial::refused)
      store::require_whole(experiment, "open it with Partial::accepted to read that part");
  };
  // The check runs twice, because decoding a series can find damage that opening did not.
  require_whole();
  Curve curve = experiment.curve(
      impl_->series.find(name, context.empty() ? std::nullopt : std::optional(context), rank));
  experiment.segments().close_files();
  require_whole();
  return curve;
}

Reader open(std::string_view key, const std::filesystem::path& store, Partial partial) {
  const store::Store found = agent::store_of_program(store, store::Settings());
  store::Experiment experiment(found.folder_of(found.resolve(key)));
  experiment.segments().close_files();
  return Reader(std::make_unique<Reader::Impl>(Reader::Impl{std::move(experiment), partial}));
}

}  // namespace waypost
