#include "client/transport/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "core/base/error.hpp"
#include "posix/posix.hpp"

namespace permuted {
namespace {

std::string reason_of(unsigned long error) {
  if (ERR_SYSTEM_ERROR(error)) return system_message(ERR_GET_REASON(error));
  const char* reason = ERR_reason_error_string(error);
  return reason == nullptr ? "no reason is known" : reason;
}

void check_loaded(int result, std::string_view what, const std::string& path) {
  const unsigned long error = ERR_peek_error();
  ERR_clear_error();
  if (result != 1) reject("TLS: cannot use {} as {}: {}", in_quotes(path), what, reason_of(error));
}

TlsContext context_for(const SSL_METHOD* method, const TlsFiles& files) {
  ERR_clear_error();
  TlsContext context(SSL_CTX_new(method), SSL_CTX_free);
  SSL_CTX* raw = context.get();
  if (raw == nullptr) throw std::bad_alloc();
  SSL_CTX_set_min_proto_version(raw, TLS1_2_VERSION);
  // Each protocol above it states its own lengths, so a missing close_notify hides nothing.
  SSL_CTX_set_options(raw, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  // OpenSSL would ask for a passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(raw, [](char*, int, int, void*) { return -1; });
  if (!files.authority.empty()) {
    check_loaded(SSL_CTX_load_verify_file(raw, files.authority.c_str()),
                 "an authority's PEM certificates", files.authority);
  }
  if (files.certificate.empty()) {
    if (!files.key.empty()) reject("TLS: the key {} has no certificate", in_quotes(files.key));
    return context;
  }
  check_loaded(SSL_CTX_use_certificate_chain_file(raw, files.certificate.c_str()),
               "a PEM certificate", files.certificate);
  const std::string& key = files.key.empty() ? files.certificate : files.key;
  const bool is_loaded = SSL_CTX_use_PrivateKey_file(raw, key.c_str(), SSL_FILETYPE_PEM) == 1;
  check_loaded(is_loaded ? SSL_CTX_check_private_key(raw) : 0,
               "the certificate's PEM key, with no passphrase", key);
  return context;
}

int choose_protocol(SSL*, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offered, unsigned offered_size, void*) {
  constexpr std::string_view kOurs = "\2h2\10http/1.1";  // Each after its length.
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size,
                                           reinterpret_cast<const unsigned char*>(kOurs.data()),
                                           kOurs.size(), offered, offered_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

TlsContext client_context(const TlsFiles& files) {
  TlsContext context = context_for(TLS_client_method(), files);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (!files.authority.empty()) return context;
  SSL_CTX_set_default_verify_paths(context.get());
  // A wheel's OpenSSL was built for another system's folders. These are Debian's and Red Hat's.
  SSL_CTX_load_verify_dir(context.get(), "/etc/ssl/certs");
  SSL_CTX_load_verify_file(context.get(), "/etc/pki/tls/cert.pem");
  ERR_clear_error();
  return context;
}

TlsContext server_context(const TlsFiles& files) {
  TlsContext context = context_for(TLS_server_method(), files);
  SSL_CTX* raw = context.get();
  if (!files.authority.empty())
    SSL_CTX_set_verify(raw, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_alpn_select_cb(raw, choose_protocol, nullptr);
  // No session is resumed, so each client is checked against the files as they are now.
  SSL_CTX_set_session_cache_mode(raw, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(raw, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(raw, 0);
  return context;
}

void expect_server(SSL& session, const std::string& host) {
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(&session), host.c_str()) == 1) return;
  if (SSL_set1_host(&session, host.c_str()) != 1 ||
      SSL_set_tlsext_host_name(&session, host.c_str()) != 1)
    reject("TLS: {} is not a host's name", in_quotes(host));
}

std::string tls_fault(const SSL& session, unsigned long error) {
  if (const long result = SSL_get_verify_result(&session); result != X509_V_OK)
    return fmt::format("its certificate is refused: {}", X509_verify_cert_error_string(result));
  if (ERR_GET_REASON(error) == SSL_R_WRONG_VERSION_NUMBER) return "it answers in clear text";
  return reason_of(error);
}

}  // namespace permuted
