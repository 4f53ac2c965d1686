// `waypost pull`: resolves the key, and prints what uploader/pull/pull.hpp brought from Comet.

#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/terminal/output.hpp"
#include "uploader/uploader.hpp"

namespace waypost::cli {

int pull(const std::string& store_path, const std::string& reference) {
  const store::Settings settings;
  for (const std::string& warning : settings.warnings()) print_error(warning);
  const store::Store store(store_path, settings);
  if (!store::is_present(store.root())) store::check_key(reference);
  const std::string key = store.resolve_or_accept(reference);
  uploader::PullResult pulled;
  try {
    pulled = uploader::Uploader(settings, {.on_notice = print_error}).pull(key, store);
  } catch (const std::exception& error) {
    print_error(concat(store::experiment_label(store.folder_of(key)),
                       ": nothing was pulled: ", error.what()));
    return exit_failure;
  }
  const std::string label = store::experiment_label(store.folder_of(key));
  for (const std::string& remark : pulled.remarks) print_error(concat(label, ": ", remark));
  if (pulled.counts.is_empty()) {
    print_line(label + ": up to date, nothing to pull");
    return exit_ok;
  }
  print_line(concat(label, ": pulled ", describe(pulled.counts), " into ", store.root(),
                    pulled.checkpoint_step
                        ? concat("; training resumes from step ", *pulled.checkpoint_step)
                        : ""));
  return exit_ok;
}

}  // namespace waypost::cli
