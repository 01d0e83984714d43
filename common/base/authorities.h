#pragma once

#include <string>

namespace millrace {

// The file of the certificate authorities that this machine trusts: $SSL_CERT_FILE, or else the distribution's. Empty
// when there is none. OpenSSL's and libcurl's own default is a path on the machine that built them.
[[nodiscard]] std::string system_authorities_file();

}  // namespace millrace
