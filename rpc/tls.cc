#include "rpc/tls.h"

#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

namespace dbe {
namespace {

namespace tls = grpc::experimental;

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

// Null if there is none.
Certificate FirstCertificate(std::string_view pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                                                        &BIO_free);
  return {input ? PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr) : nullptr, &X509_free};
}

StatusOr<std::string> ReadCertificates(const Path& file) {
  std::string pem = ReadFile(file).value_or("");
  if (!FirstCertificate(pem)) return Invalid("tls: cannot read a PEM certificate from {}", file.string());
  return pem;
}

StatusOr<tls::IdentityKeyCertPair> ReadPair(const TlsConfig& files) {
  DBE_ASSIGN(const std::string chain, ReadCertificates(files.certificate));
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> trial(SSL_CTX_new(TLS_method()), &SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(trial.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate(trial.get(), FirstCertificate(chain).get()) != 1 ||
      SSL_CTX_use_PrivateKey_file(trial.get(), files.key.string().c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(trial.get()) != 1) {
    return Invalid("tls: {} is not the certificate's key in PEM form, without a passphrase{}", files.key.string(),
                   files.key == files.certificate ? "; give --certificate-key" : "");
  }
  DBE_ASSIGN(const std::string key, ReadFile(files.key));
  return tls::IdentityKeyCertPair{key, chain};
}

// Our own server is known by its very certificate, whoever issued it and whichever names it has.
class PinnedVerifier final : public tls::ExternalCertificateVerifier {
 public:
  explicit PinnedVerifier(const std::string& pem) : expected_(FirstCertificate(pem)) {}

  bool Verify(tls::TlsCustomVerificationCheckRequest* request, std::function<void(grpc::Status)> /*later*/,
              grpc::Status* now) override {
    const Certificate shown = FirstCertificate({request->peer_cert().data(), request->peer_cert().size()});
    if (!shown || X509_cmp(shown.get(), expected_.get()) != 0) {
      *now = {grpc::UNAUTHENTICATED, "its certificate is not the configured one, so restart it if that was renewed"};
    }
    return true;
  }
  void Cancel(tls::TlsCustomVerificationCheckRequest* /*request*/) override {}

 private:
  const Certificate expected_;
};

}  // namespace

Status CheckTls(const ListenConfig& listen) { return CredentialsFor(listen).status(); }

StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(const ListenConfig& listen) {
  if (!listen.tls) return grpc::InsecureServerCredentials();
  DBE_ASSIGN(const tls::IdentityKeyCertPair pair, ReadPair(*listen.tls));
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({pair.private_key, pair.certificate_chain});
  if (listen.client_ca) {
    DBE_ASSIGN(options.pem_root_certs, ReadCertificates(*listen.client_ca));
    options.client_certificate_request = GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  return grpc::SslServerCredentials(options);
}

StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(const RemoteAddress& address) {
  if (!address.ca && address.identity) return Invalid("a client certificate needs TLS; give the server's CA too");
  if (!address.ca) return grpc::InsecureChannelCredentials();
  DBE_ASSIGN(const std::string trusted, ReadCertificates(*address.ca));
  DBE_ASSIGN(const tls::IdentityKeyCertPair pair,
             address.identity ? ReadPair(*address.identity) : tls::IdentityKeyCertPair());
  if (!address.pinned) return grpc::SslCredentials({trusted, pair.private_key, pair.certificate_chain});
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(std::make_shared<tls::StaticDataCertificateProvider>(
      trusted, address.identity ? std::vector{pair} : std::vector<tls::IdentityKeyCertPair>()));
  options.watch_root_certs();
  if (address.identity) options.watch_identity_key_cert_pairs();
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(tls::ExternalCertificateVerifier::Create<PinnedVerifier>(trusted));
  return tls::TlsCredentials(options);
}

}  // namespace dbe
