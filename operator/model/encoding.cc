#include "operator/model/encoding.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <stdexcept>
#include <vector>

namespace millrace::op {
namespace {

using Bytes = std::vector<unsigned char>;

std::string to_hex(const Bytes& bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  const Bytes in(bytes.begin(), bytes.end());
  Bytes out(((in.size() + 2) / 3 * 4) + 1);
  const int size = EVP_EncodeBlock(out.data(), in.data(), static_cast<int>(in.size()));
  return {out.begin(), out.begin() + size};
}

std::optional<std::string> from_base64(std::string_view text) {
  if (text.empty()) return "";
  const Bytes in(text.begin(), text.end());
  Bytes out(in.size());
  int size = EVP_DecodeBlock(out.data(), in.data(), static_cast<int>(in.size()));
  // OpenSSL decodes padding as zero bytes.
  if (text.ends_with("=")) --size;
  if (text.ends_with("==")) --size;
  if (size < 0) return std::nullopt;
  return std::string(out.begin(), out.begin() + size);
}

std::string short_hash(std::string_view bytes) {
  Bytes digest(SHA256_DIGEST_LENGTH);
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr);
  return to_hex(digest).substr(0, 10);
}

std::string random_hex(std::size_t bytes) {
  Bytes random(bytes);
  if (RAND_bytes(random.data(), static_cast<int>(bytes)) != 1) throw std::runtime_error("no source of randomness");
  return to_hex(random);
}

}  // namespace millrace::op
