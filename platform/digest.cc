#include "platform/digest.h"

#include <absl/strings/escaping.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>

#include "platform/status.h"

namespace dbe {

std::string KeyedHash(std::string_view key, std::string_view text) {
  std::array<unsigned char, 32> digest = {};
  const bool made = EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key.data(), key.size(),
                              reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
                              digest.size(), nullptr) != nullptr;
  DBE_CHECK(made, "OpenSSL has no HMAC-SHA-256");
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

// Digests have one length, so the time taken tells nothing of a key's.
bool SameKey(std::string_view a, std::string_view b) {
  const auto digest = [](std::string_view key) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes = {};
    SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), bytes.data());
    return bytes;
  };
  return CRYPTO_memcmp(digest(a).data(), digest(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

}  // namespace dbe
