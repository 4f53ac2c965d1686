#include "tools/ui/page.hpp"

#include <map>

#include <openssl/evp.h>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "tools/query/ls_columns.hpp"
#include "tools/query/upload_annotator.hpp"

/// The embedded files, which CMakeLists.txt generates: each name and then its content, both ending
/// in a zero byte, and last an empty name.
extern "C" const char waypost_assets[];  // NOLINT(modernize-avoid-c-arrays)

namespace waypost::ui {
namespace {

const std::map<std::string_view, std::string_view>& assets() {
  static const auto all = [] {
    std::map<std::string_view, std::string_view> found;
    for (std::string_view name = waypost_assets; !name.empty();) {
      const std::string_view content = found[name] = name.data() + name.size() + 1;
      name = content.data() + content.size() + 1;
    }
    return found;
  }();
  return all;
}

std::string with_all_replaced(std::string_view text, std::string_view old, std::string_view fresh) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(old)) != std::string_view::npos;
       text.remove_prefix(at + old.size()))
    result.append(text.substr(0, at)).append(fresh);
  return result.append(text);
}

/// Returns an import map with each module as a `data:` URL. A page that is opened from a disk may
/// not import other files.
std::string import_map() {
  Json modules;
  for (const auto& [name, content] : assets()) {
    if (!name.ends_with(".js")) continue;
    // A module lies in assets/, or one folder below that.
    const std::string own_folder = concat("from \"waypost/", name.substr(0, name.rfind('/') + 1));
    const std::string source =
        concat(with_all_replaced(with_all_replaced(content, "from \"./", own_folder), "from \"../",
                                 "from \"waypost/"),
               "//# sourceURL=", name);
    modules[concat("waypost/", name)] =
        "data:text/javascript;charset=utf-8;base64," + base64_of(source);
  }
  return store::dump({{"imports", modules}});
}

}  // namespace

std::string_view plotly_script() {
  if (assets().contains("plotly")) return assets().at("plotly");
  throw Error(ErrorKind::not_found,
              "this Waypost was built without plotly.js, which draws the charts; `pip install "
              "plotly`, and build it again");
}

void write_page(const std::string& plotly_address,
                const std::function<void(const query::TextSink&)>& write_data,
                const query::TextSink& write) {
  const std::string_view plotly = plotly_script();
  const std::string nonce = store::random_hex(32);
  std::string_view rest = assets().at("page.html");
  for (std::size_t at = 0; (at = rest.find("@@")) != std::string_view::npos;) {
    const std::string_view slot = rest.substr(at + 2, rest.find("@@", at + 2) - at - 2);
    write(rest.substr(0, at));
    rest.remove_prefix(at + slot.size() + 4);
    if (slot == "nonce") {
      write(nonce);
    } else if (slot == "style") {
      write(assets().at("style.css"));
    } else if (slot == "modules") {
      write(import_map());
    } else if (slot == "data") {
      // Escaping `<` keeps users' text from ending the script element. In JSON, a `<` can only be
      // inside a string, where the escape means the same.
      write_data([&](std::string_view json) { write(with_all_replaced(json, "<", "\\u003c")); });
    } else if (plotly_address.empty()) {
      write(concat("<script nonce=\"", nonce, "\">",
                   with_all_replaced(plotly, "</script", "<\\/script"), "</script>"));
    } else {
      write(concat("<script nonce=\"", nonce, "\" src=\"", plotly_address, "\"></script>"));
    }
  }
  write(rest);
}

Json summary_for_page(const store::Summary& summary) {
  Json json = query::to_json_with_upload_status(summary);
  json["columns"] = query::builtin_columns_json(summary);
  for (Json& value : json.at("params")) {
    if (value.is_number_integer() && std::abs(value.get<double>()) > 9e15)
      value = store::dump(value);
  }
  return json;
}

std::string base64_of(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

}  // namespace waypost::ui
