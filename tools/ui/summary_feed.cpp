#include "tools/ui/summary_feed.hpp"

#include "store/base/hash.hpp"
#include "store/base/process.hpp"
#include "store/base/text.hpp"
#include "store/index/summary_codec.hpp"
#include "tools/query/upload_annotator.hpp"
#include "tools/ui/page.hpp"

namespace waypost::ui {

std::string SummaryFeed::changes_since(std::uint64_t generation) {
  const store::MutexLock lock(mutex_);
  ++generation_;
  std::string changed;
  const auto add = [&](const store::Summary& summary) REQUIRES(mutex_) {
    Known& known = known_[summary.key];
    const std::uint64_t checksum = store::checksum(store::encode_summary(summary));
    if (std::exchange(known.checksum, checksum) != checksum) known.changed_in = generation_;
    known.seen_in = generation_;
    if (known.changed_in <= generation) return;
    Json json = summary_for_page(summary);
    json["revision"] = known.changed_in;
    changed.append(changed.empty() ? "" : ",").append(store::dump(json));
  };
  const std::vector<std::string> failures = query::for_each_annotated_summary(*store_, add);
  std::erase_if(known_,
                [latest = generation_](const auto& one) { return one.second.seen_in != latest; });
  store::trim_heap();
  return concat(R"({"generation":)", generation_, R"(,"count":)", known_.size(), R"(,"failures":)",
                store::dump(failures), R"(,"changed":[)", changed, "]}");
}

}  // namespace waypost::ui
