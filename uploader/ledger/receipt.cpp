#include "uploader/ledger/receipt.hpp"

#include <span>

#include <waypost/error.hpp>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"

namespace waypost::uploader {
namespace {

std::string receipt_text(std::span<const Receipt> receipts) {
  Json ledgers = Json::array();
  std::uint32_t version = store::first_format_version;
  for (const Receipt& receipt : receipts) {
    version = std::max(version, receipt.state.format_version());
    ledgers.push_back(
        {{"key", receipt.key}, {"server", receipt.server}, {"entries", receipt.state.entries()}});
  }
  return store::encode_document({{"ledgers", std::move(ledgers)}}, version);
}

void publish_text(const Path& file, const std::string& text) {
  store::TempFile scratch(file.parent_path());
  scratch.append(text);
  scratch.rename_to(file);
}

}  // namespace

bool is_server_id(const std::string& text) {
  return text.size() == 12 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool leave_receipt(const Path& experiment, const Receipt& receipt) {
  const std::string text = receipt_text({&receipt, 1});
  const Path file = experiment / store::uploads_folder / receipt.server /
                    concat("receipt.", store::content_hash(text), ".json");
  if (store::is_present(file)) return false;
  store::make_folders(file.parent_path());
  publish_text(file, text);
  return true;
}

void write_receipts(const Path& file, const std::vector<Receipt>& receipts) {
  publish_text(file, receipt_text(receipts));
}

std::vector<Receipt> read_receipts(const Path& file) {
  // It is text, so mail or an editor may have changed its encoding and its line end.
  const std::string text = store::decode_text_file(store::read_file(file, 256 * store::mebibyte));
  const Json body = store::decode_document(concat(store::trim(text), "\n"), file);
  std::vector<Receipt> receipts;
  try {
    for (const Json& ledger : body.at("ledgers")) {
      Receipt receipt{.key = ledger.at("key"), .server = ledger.at("server"), .state = {}};
      if (!store::is_key(receipt.key) || !is_server_id(receipt.server)) {
        throw Error(ErrorKind::damaged, concat(file, " names a bad key or server"));
      }
      for (const Json& entry : ledger.at("entries")) receipt.state.apply(entry);
      receipts.push_back(std::move(receipt));
    }
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::damaged, concat(file, " is not a receipt: ", error.what()));
  }
  return receipts;
}

}  // namespace waypost::uploader
