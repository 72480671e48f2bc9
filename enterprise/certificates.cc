#include "enterprise/certificates.h"

#include <absl/strings/str_join.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <re2/re2.h>

#include <map>
#include <memory>

#include "platform/socket.h"
#include "platform/system.h"

namespace dbe {
namespace {

constexpr long kDaySeconds = 24L * 60 * 60;
constexpr long kValidDays = 3650;

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

struct Issued {
  Owned<EVP_PKEY> key{EVP_EC_gen("P-256"), &EVP_PKEY_free};
  Owned<X509> certificate{X509_new(), &X509_free};
};

// Without an `issuer` it signs itself.
StatusOr<Issued> Issue(const std::string& subject, const std::map<int, std::string>& extensions, const Issued* issuer) {
  Issued issued;
  X509* certificate = issued.certificate.get();
  const Issued& signer = issuer != nullptr ? *issuer : issued;
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), RandomWord() >> 1);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -kDaySeconds);  // For a peer whose clock is behind.
  X509_gmtime_adj(X509_getm_notAfter(certificate), kValidDays * kDaySeconds);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                             reinterpret_cast<const unsigned char*>(subject.c_str()), -1, -1, 0);
  X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get()));
  bool made = X509_set_pubkey(certificate, issued.key.get()) == 1;
  X509V3_CTX context = {};
  X509V3_set_ctx(&context, signer.certificate.get(), certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION> extension(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()),
                                          &X509_EXTENSION_free);
    made = made && extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  }
  if (!made || X509_sign(certificate, signer.key.get(), EVP_sha256()) == 0)
    return Refused("cannot make the certificate of {}", subject);
  return issued;
}

Status Save(const Issued& issued, const Path& stem) {
  const Owned<BIO> text(BIO_new(BIO_s_mem()), &BIO_vfree);
  const auto write = [&](const std::string& suffix) {
    char* bytes = nullptr;
    const auto size = static_cast<size_t>(BIO_get_mem_data(text.get(), &bytes));
    return ReplaceFile(stem.string() + suffix, {bytes, size});
  };
  PEM_write_bio_PrivateKey(text.get(), issued.key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  DBE_TRY(write(".key"));
  BIO_reset(text.get());
  PEM_write_bio_X509(text.get(), issued.certificate.get());
  return write(".pem");
}

}  // namespace

Status MakeCertificates(const Path& folder, std::vector<std::string> names) {
  const RE2 host_name(R"((\*\.)?[\w.-]{1,253})");
  names.insert(names.end(), {"localhost", "127.0.0.1", "::1"});
  if (RE2::FullMatch(HostName(), host_name)) names.push_back(HostName());
  for (std::string& name : names) {
    const bool address = !name.contains('/') && Network::Parse(name).ok();
    if (!address && !RE2::FullMatch(name, host_name)) return Invalid("\"{}\" is not a host name or an address", name);
    name.insert(0, address ? "IP:" : "DNS:");
  }
  DBE_ASSIGN(const std::vector<std::string> present, ListDirectory(folder));
  if (!present.empty()) return Refused("{} exists already; remove it first", folder.string());
  DBE_ASSIGN(const Issued ca, Issue("dbenterprise CA " + RandomHex(4),
                                    {{NID_basic_constraints, "critical,CA:TRUE"},
                                     {NID_key_usage, "critical,keyCertSign"},
                                     {NID_subject_key_identifier, "hash"}},
                                    nullptr));
  // A server's own programs show its certificate to it.
  DBE_ASSIGN(const Issued server, Issue("dbenterprise server",
                                        {{NID_subject_alt_name, absl::StrJoin(names, ",")},
                                         {NID_ext_key_usage, "serverAuth,clientAuth"},
                                         {NID_authority_key_identifier, "keyid"}},
                                        &ca));
  DBE_ASSIGN(
      const Issued client,
      Issue("dbenterprise client", {{NID_ext_key_usage, "clientAuth"}, {NID_authority_key_identifier, "keyid"}}, &ca));
  DBE_TRY(MakeDirectories(folder));
  DBE_TRY(Save(ca, folder / "ca"));
  DBE_TRY(Save(server, folder / "server"));
  return Save(client, folder / "client");
}

}  // namespace dbe
