#include <absl/strings/escaping.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>

#include "worker/expr/functions/function.h"
#include "worker/value/json.h"

// What is hashed is usually private, and so no message here quotes an argument.
namespace millrace::expr {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

// `compute` fills a Digest from some bytes. A missing field stays missing, so that absent values do not look alike.
template <typename Compute>
Value hashed(std::string_view function, const Value& argument, const Compute& compute) {
  Value value = argument.resolved();
  if (value.is_null()) return value;
  const bool is_text = value.is(Kind::kString) || value.is(Kind::kBytes);
  const std::string digits = value.is_number() ? to_compact_json(argument) : "";
  if (!is_text && (digits.empty() || digits.find_first_not_of("-0123456789") != std::string::npos)) {
    return Value::error("`" + std::string(function) + "` takes a string, bytes or an integer, not a " +
                        std::string(value.type_name()) + "; convert it with string() or json.encode()");
  }
  Digest digest{};
  if (!compute(is_text ? value.text() : digits, digest)) throw std::runtime_error("OpenSSL has no SHA-256");
  return Value::string(absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()}));
}

Value sha256(const Call& call) {
  return hashed("hash.sha256", call[0], [](std::string_view bytes, Digest& digest) {
    return EVP_Q_digest(nullptr, "SHA256", nullptr, bytes.data(), bytes.size(), digest.data(), nullptr) != 0;
  });
}

Value hmac_sha256(const Call& call) {
  const Value key = call[0].resolved();
  if (!(key.is(Kind::kString) || key.is(Kind::kBytes)) || key.text().empty()) {
    return Value::error("the key of `hash.hmacSha256` must be a string or bytes, and not empty; give it first");
  }
  return hashed("hash.hmacSha256", call[1], [&key](std::string_view bytes, Digest& digest) {
    return EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key.text().data(), key.text().size(),
                     reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data(), digest.size(),
                     nullptr) != nullptr;
  });
}

constexpr auto kFunctions = std::to_array<Function>({
    {"hash.sha256", "*", sha256},
    {"hash.hmacSha256", "**", hmac_sha256},
});

}  // namespace

std::span<const Function> hash_functions() { return kFunctions; }

}  // namespace millrace::expr
