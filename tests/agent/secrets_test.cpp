// Tests masking of output that comes in pieces, and the search for known values. The tables of
// shapes and notations are in tests/store/secret_removal_test.cpp.
#include <random>

#include <catch2/catch_test_macros.hpp>

#include "agent/capture/output_masker.hpp"
#include "tests/rigs/each.hpp"

namespace waypost::test {
namespace {

/// The secrets stand between angle quotes. What is before a `|` may be out before it can be told
/// from plain text. The bars also keep scanners from taking this file for a leak.
constexpr std::string_view planted =
    "login with «hf_|Ab3dEf6hIj9lMn2pQr5tUv8xYz1bCd4fGh7» done\n"
    "{'api_key': '«p4ss-w0rd»', 'tokenizer': 'gpt2-large-2', \"Password\":\"«a b»\"}\n"
    "run --hf-token «t0k-3n-of-mine» --max-tokens 12345678 --secret=«x1»\n"
    "pip install git+https://me:«s3cr3t»@host.invalid/a.git?ref=main&access_token=«q7q7q7»\n"
    "mirror to s3://me:«wJalr/K7MD+x»@bucket/a, not to http://host:8080/team@main\n"
    "curl -fsSu «Zx8Kq2Lm9Pw4Rt7Vb5Nc3Hd6»: a.invalid; ['curl', '--user', 'me:«hunter-2»']\n"
    "docker run -u 1000:1000 image\n"
    "Authorization: «Basic dXNlcjpwYXNz»\n"
    "the value «kn|own-by-its-value» alone, then «kn|own-by-its-value»\n"
    "-----BEGIN RSA PRIVATE| KEY-----\n«MIIEowIBAAKCAQEAx7Zq9madeUp0»\n«Zm9vYmFyYmF6cXV4cXV1eA==»\n"
    "-----END RSA PRIVATE| KEY-----\n"
    "step 3 tokens=4096 key=loss, last of all «ghp_|Zy9xWv6uTs3rQp0oNm7lKj4iHg1fEd8cBa5»";

struct Versions {
  std::string plain;
  std::string masked;
  std::string with_starts;
};

Versions planted_versions() {
  Versions text;
  bool is_secret = false;
  std::size_t start = 0;
  for (std::string_view rest = planted; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.starts_with("«") || rest.starts_with("»")) {
      is_secret = rest.starts_with("«");
      start = text.plain.size();
      rest.remove_prefix(1);
    } else if (rest.front() != '|') {
      text.plain += rest.front();
      text.masked += is_secret ? '*' : rest.front();
      text.with_starts += text.masked.back();
    } else if (is_secret) {
      text.with_starts.replace(start, std::string::npos, text.plain, start);
    }
  }
  return text;
}

TEST_CASE("output loses its secrets and nothing else, however it is cut", "[unit]") {
  const auto [plain, masked, with_starts] = planted_versions();
  const store::Redactor redactor({"known-by-its-value"});
  REQUIRE(redactor.redact_text(plain) == masked);
  std::mt19937 random(each_seed(200));
  const std::size_t longest = 1 + (random() % 60);
  agent::OutputMasker masker;
  std::string kept;
  for (std::string_view rest = plain; !rest.empty();) {
    const std::string_view piece = rest.substr(0, 1 + (random() % longest));
    kept += masker.write(piece, redactor);
    rest.remove_prefix(piece.size());
  }
  kept += masker.finish(redactor);
  REQUIRE(kept.size() == masked.size());
  for (std::size_t at = 0; at < kept.size(); ++at) {
    if (kept[at] == with_starts[at]) kept[at] = masked[at];
  }
  CHECK(kept == masked);
}

TEST_CASE("the set of secrets finds exactly what a plain search finds", "[unit]") {
  std::mt19937 random(each_seed(100));
  // With so few letters, secrets overlap and share their grams.
  const auto text_of = [&](std::size_t length) {
    std::string text(length, ' ');
    for (char& letter : text) letter = random() % 8 == 0 ? 'b' : 'a';
    return text;
  };
  store::SecretSet secrets;
  for (std::size_t count = 1 + (random() % 100); count > 0; --count)
    secrets.add(text_of(store::secret_bytes_min + (random() % 16)));
  const std::string text = text_of(random() % 300);
  std::multiset<std::pair<std::size_t, std::size_t>> expected;
  for (const std::string& secret : secrets.values()) {
    for (std::size_t at = 0; (at = text.find(secret, at)) != std::string::npos; ++at)
      expected.emplace(at, secret.size());
  }
  std::multiset<std::pair<std::size_t, std::size_t>> found;
  secrets.find(text, [&](std::size_t at, std::size_t length) {
    found.emplace(at, length);
    return true;
  });
  CHECK(found == expected);
}

}  // namespace
}  // namespace waypost::test
