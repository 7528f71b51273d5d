// OpenSSL's contexts, for the library, the daemon and the remote cache alike.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

namespace permuted {

// Paths of PEM files. Any may be empty.
struct TlsFiles {
  std::string certificate;  // Our own, followed by any intermediate ones.
  std::string key;          // Empty means that it is in the certificate's file.
  std::string authority;    // Who signs the peer's certificate.
};

using TlsContext = std::shared_ptr<SSL_CTX>;

// It verifies servers, against the system's authorities if the files name none.
TlsContext client_context(const TlsFiles& files);

// With an authority, it takes only clients that have a certificate from it.
TlsContext server_context(const TlsFiles& files);

// The handshake then fails unless the server's certificate is for this name or IP address.
void expect_server(SSL& session, const std::string& host);

// Why the session has just failed.
std::string tls_fault(const SSL& session, unsigned long error);

}  // namespace permuted
