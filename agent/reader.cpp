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

Curve Reader::series(std::string_view name, std::string_view context, int rank) {
  const store::SeriesKey series{std::string(name), std::string(context), rank};
  if (!impl_->experiment.history().series.contains(series)) {
    throw Error(
        ErrorKind::not_found,
        store::concat("rank ", rank, " of ", key(), " has no series ", store::in_quotes(name),
                      " in that context; `waypost show` lists its series"));
  }
  return impl_->experiment.curve(series);
}

Reader open(std::string_view key, const std::filesystem::path& store) {
  const store::Store found(store, store::Settings());
  return Reader(std::make_unique<Reader::Impl>(
      Reader::Impl{store::Experiment(found.folder_of(found.resolve(key)))}));
}

}  // namespace waypost
