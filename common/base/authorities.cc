#include "common/base/authorities.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

namespace millrace {

std::string system_authorities_file() {
  const char* chosen = std::getenv("SSL_CERT_FILE");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  constexpr std::array kBundles{
      "/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch
      "/etc/pki/tls/certs/ca-bundle.crt",    // Red Hat, Amazon Linux
      "/etc/ssl/ca-bundle.pem",              // SUSE
      "/etc/ssl/cert.pem",
  };
  for (const char* bundle : kBundles) {
    if (::access(bundle, R_OK) == 0) return bundle;
  }
  return "";
}

}  // namespace millrace
