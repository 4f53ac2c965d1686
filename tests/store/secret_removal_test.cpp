// Tables of what the redactor masks and what it leaves. A new token or notation gets a row here.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "store/base/regex.hpp"
#include "store/base/text.hpp"
#include "store/secrets/file_search.hpp"
#include "store/secrets/patterns.hpp"
#include "store/secrets/redactor.hpp"

namespace waypost::test {
namespace {

/// Checks that exactly the parts between backticks are masked.
void check_masks(std::string_view marked, store::TextKind kind = store::TextKind::plain) {
  std::string plain;
  std::string masked;
  bool is_secret = false;
  for (const char character : marked) {
    is_secret = is_secret != (character == '`');
    if (character == '`') continue;
    plain += character;
    masked += is_secret ? '*' : character;
  }
  CHECK(store::Redactor().redact_text(plain, kind) == masked);
}

std::string in_utf16(std::string_view ascii) {
  std::string wide = "\xFF\xFE";
  for (const char character : ascii) wide += {character, '\0'};
  return wide;
}

TEST_CASE("each service's token is found from its shortest length on", "[unit]") {
  const std::string body = "0a1b2c3d4e5f6a7b8c9d0e1f2a3b4c5d6e7f8a9b0c1d2e3f4a5b";
  // clang-format off
  for (const auto& [prefix, length] : std::vector<std::pair<std::string, std::size_t>>{
      {"hf_", 30}, {"api_org_", 30}, {"wandb_v1_", 30}, {"ghp_", 30}, {"ghr_", 30},
      {"github_pat_", 22}, {"glpat-", 20}, {"sk-", 20}, {"sk_live_", 20}, {"rk_live_", 20},
      {"gsk_", 30}, {"nvapi-", 30}, {"r8_", 30}, {"dapi", 32}, {"AKIA", 16}, {"ASIA", 16},
      {"AIza", 35}, {"ya29.", 30}, {"xoxb-", 10}, {"xapp-", 10}, {"pypi-", 50}, {"npm_", 30},
      {"dckr_pat_", 20}, {"hvs.", 24}, {"eyJ.", 29}, {"Bearer ", 12},
      {"hooks.slack.com/services/", 20}, {"discord.com/api/webhooks/", 20}}) {
    // clang-format on
    const std::string token = prefix + body.substr(0, length);
    check_masks(store::concat("got `", token, "` and \\n`", token, "`"));
    check_masks(store::concat("x", token, " ", token.substr(0, token.size() - 1)));
    for (std::size_t offset = 0; offset < 8; ++offset)
      CHECK(store::holds_secret_token(std::string(offset, '\xFF') + token + '\xFF'));
  }
}

TEST_CASE("a secret is masked in each notation", "[unit]") {
  for (const char* marked : {
           "password=`hunter2` next",
           "password = `two words` # mine",
           "db: {password: `hunter2`, port: 1}",
           R"({"api_key": "`a\"b`", "n": 1})",
           "Authorization: `Basic dXNlcjpwYXNz`",
           "train --hf-token `abc` --steps 5",
           R"(["--api-key", "`abc`"])",
           "key: ${oc.env:HF_TOKEN,`abc`}",
           "password: |\n  `line one`\n\n  `line two`\nlr: 1",
           "secrets:\n  - `one`\n  - '`two`'\n",
           "<password>`abc`</password><a:secret><![CDATA[`x<y`]]></a:secret>",
           "+<secret>\n+  `abc`\n+</secret>",
           "- name: DB_PASSWORD\n  value: `abc`",
           "<name>password</name><value>`abc`</value>",
           "ENV API_KEY `abc`",
           "machine host login me password `abc`",
           "wandb login `Zx8Kq2Lm9Pw4Rt7Vb5Nc3Hd6`",
           "https://me:`a@b`@host.invalid s3://me:`a/b`@bucket",
           "curl -s \\\n  -u me:`abc` host.invalid",
       })
    check_masks(marked);
  for (const char* marked : {
           R"(password: str | None = "`abc`")",
           R"(add_argument("--api-key", type=str, default="`abc`"))",
           R"(getenv("API_KEY", "`abc`"))",
           R"(api_key = args.key or "`Zx8Kq2Lm9Pw4Rt7Vb5Nc3Hd6`")",
           "password = variable",
       })
    check_masks(marked, store::TextKind::code);
}

TEST_CASE("harmless text is left alone", "[unit]") {
  for (const char* text :
       {"max_new_tokens=128 tokenizer=gpt2-large-2 eos_token=<|end|>", "password == other",
        "api_key=${API_KEY} secret=/run/secret.txt password=true", "--password --next",
        "Invalid credentials: see the log", R"(getpass("Password: "))",
        "sk-learn-baseline-second-try glpat-put-your-own-token-here", "Bearer authentication",
        "docker://ubuntu:22.04@sha256 http://host:8080/team@main", "docker run -u 1000:1000",
        "secrets:\n  enabled: 1\n"})
    check_masks(text);
}

TEST_CASE("a file is masked in the encoding that it was saved in, or is refused", "[unit]") {
  using Catch::Matchers::ContainsSubstring;
  store::Redactor redactor;
  CHECK(redactor.redact_file("a.ini", "\xEF\xBB\xBFpassword=abc\r\n") ==
        "\xEF\xBB\xBFpassword=***\r\n");
  CHECK(redactor.redact_file("a.ini", in_utf16("password=abc\r\n")) == "password=***\r\n");
  CHECK(redactor.redact_file("a.ini", in_utf16("lr=1\n")) == in_utf16("lr=1\n"));
  CHECK(redactor.redact_file("a.patch", "+\xE9 password=abc") == "+\xE9 password=***");
  CHECK_THROWS_WITH(redactor.redact_file("a.ini", in_utf16("lr=1\n") + "password=abcd\n"),
                    ContainsSubstring("mixes two encodings"));
  CHECK_THROWS_WITH(redactor.redact_file(".env", "password=s3cr3t-Value\n# caf\xE9"),
                    ContainsSubstring(".env:2: this is not UTF-8 text"));
  CHECK(redactor.redact_name("s3cr3t-Value") == "************");
  CHECK(redactor.recognizes_secret("b.ini", "# caf\xE9\npassword=0ther-Value-9"));
}

TEST_CASE("a pattern that reaches its limit says so, and does not just fail to match", "[unit]") {
  static constinit const store::Regex pattern = R"((*LIMIT_MATCH=100)^(\w+\s?)+$)";
  CHECK(pattern.find("two words"));
  CHECK_THROWS_AS(pattern.find(std::string(40, 'a') + "!"), store::RegexLimitReached);
}

TEST_CASE("a secret that is not ASCII is found in a file in UTF-16 of either byte order",
          "[unit]") {
  store::Redactor redactor;
  redactor.add_secret("пароль-0a1b2c3d");
  for (const bool is_big_endian : {false, true}) {
    std::string bytes(300, '\1');
    for (const char16_t unit : std::u16string_view(u" пароль-0a1b2c3d ")) {
      const auto high = static_cast<char>(unit >> 8U);
      const auto low = static_cast<char>(unit);
      bytes += {is_big_endian ? high : low, is_big_endian ? low : high};
    }
    store::FileSearch search(redactor, "state.bin");
    search.add(bytes);
    CHECK(search.holds_secret());
  }
}

}  // namespace
}  // namespace waypost::test
