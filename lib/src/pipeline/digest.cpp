#include "pipeline/digest.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <map>
#include <mutex>

#include "core/fail.h"
#include "core/tensor.h"
#include "kernels/xxh3.h"
#include "os/shared_library.h"
#include "pipeline/ranges.h"

namespace tensorctl {
namespace {

class Xxh3Digester final : public Digester {
 public:
  void add(Bytes bytes) override { hash_.add(bytes); }
  std::string finish() override { return hash_.digest(); }

 private:
  Xxh3 hash_;
};

struct Crypto {
  SharedLibrary library{"libcrypto.so.3", "SHA-256", "libssl3"};
  TENSORCTL_IMPORT(library, EVP_DigestFinal_ex);
  TENSORCTL_IMPORT(library, EVP_DigestInit_ex);
  TENSORCTL_IMPORT(library, EVP_DigestUpdate);
  TENSORCTL_IMPORT(library, EVP_MD_CTX_free);
  TENSORCTL_IMPORT(library, EVP_MD_CTX_new);
  TENSORCTL_IMPORT(library, EVP_sha256);
};

const Crypto& crypto() {
  static const Crypto functions;
  return functions;
}

class Sha256Digester final : public Digester {
 public:
  Sha256Digester() {
    require(state_ ? crypto().EVP_DigestInit_ex(state_.get(), crypto().EVP_sha256(), nullptr) : 0);
  }

  void add(Bytes bytes) override {
    require(crypto().EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()));
  }
  std::string finish() override {
    std::string digest(32, '\0');
    require(crypto().EVP_DigestFinal_ex(state_.get(), mutable_bytes_of(digest).data(), nullptr));
    return digest;
  }

 private:
  static void require(int status) {
    if (status != 1) fail(ErrorKind::kIo, "OpenSSL refuses SHA-256; check its configuration");
  }

  std::unique_ptr<EVP_MD_CTX, decltype(Crypto::EVP_MD_CTX_free)> state_{crypto().EVP_MD_CTX_new(),
                                                                        crypto().EVP_MD_CTX_free};
};

class MaskingDigester final : public Digester {
 public:
  MaskingDigester(std::unique_ptr<Digester> inner, int64_t size, int last_bits)
      : inner_(std::move(inner)), left_(size), mask_((1 << last_bits) - 1) {}

  void add(Bytes bytes) override {
    left_ -= std::ssize(bytes);
    if (left_ > 0 || bytes.empty()) return inner_->add(bytes);
    const uint8_t last = bytes.back() & mask_;
    inner_->add(bytes.first(bytes.size() - 1));
    inner_->add({&last, 1});
  }
  std::string finish() override { return inner_->finish(); }

 private:
  std::unique_ptr<Digester> inner_;
  int64_t left_;
  uint8_t mask_;
};

// Blocks are fetched in any order. One that comes early is copied, so that no thread waits.
class DigestingReader final : public Reader {
 public:
  DigestingReader(const Tensor& tensor, const std::function<void(const std::string&)>& on_digest,
                  const Context& context)
      : source_(tensor.payload->open(context)),
        digester_(digester_for(tensor, HashAlgorithm::kXxh3)),
        on_digest_(on_digest) {}

  Fetch request(Range range, Workspace& workspace) override {
    return [this, range, fetch = source_->request(range, workspace)] {
      const MutableBytes bytes = fetch();
      take(range.offset, bytes);
      return bytes;
    };
  }

  void finish() override {
    source_->finish();
    on_digest_(digester_->finish());
  }

 private:
  void take(int64_t offset, Bytes bytes) {
    const std::lock_guard lock(mutex_);
    if (offset != hashed_) {
      early_[offset].assign(bytes.begin(), bytes.end());
      return;
    }
    digester_->add(bytes);
    hashed_ += std::ssize(bytes);
    while (const auto next = early_.extract(hashed_)) {
      digester_->add(next.mapped());
      hashed_ += std::ssize(next.mapped());
    }
  }

  std::unique_ptr<Reader> source_;
  std::unique_ptr<Digester> digester_;
  const std::function<void(const std::string&)>& on_digest_;
  std::mutex mutex_;
  int64_t hashed_ = 0;
  std::map<int64_t, std::vector<uint8_t>> early_;
};

class DigestingPayload final : public Payload {
 public:
  DigestingPayload(Tensor tensor, std::function<void(const std::string&)> on_digest)
      : Payload(tensor.payload->size()),
        tensor_(std::move(tensor)),
        on_digest_(std::move(on_digest)) {}

  AccessPattern access_pattern() const override { return tensor_.payload->access_pattern(); }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<DigestingReader>(tensor_, on_digest_, context);
  }

  void describe(std::vector<std::string>& steps) const override {
    tensor_.payload->describe(steps);
    steps.emplace_back("take the digest");
  }

 private:
  Tensor tensor_;
  std::function<void(const std::string&)> on_digest_;
};

}  // namespace

std::unique_ptr<Digester> digester(HashAlgorithm algorithm) {
  if (algorithm == HashAlgorithm::kSha256) return std::make_unique<Sha256Digester>();
  return std::make_unique<Xxh3Digester>();
}

std::unique_ptr<Digester> digester_for(const Tensor& tensor, HashAlgorithm algorithm) {
  const auto last_bits = static_cast<int>(element_count(tensor.shape) / tensor.dtype.block() % 8 *
                                          (tensor.dtype.bits() % 8) % 8);
  if (last_bits == 0) return digester(algorithm);
  return std::make_unique<MaskingDigester>(digester(algorithm), tensor.nbytes(), last_bits);
}

std::string hexadecimal(std::string_view bytes) {
  return fmt::format("{:02x}", fmt::join(bytes_of(bytes), ""));
}

PayloadPtr digesting(const Tensor& tensor, std::function<void(const std::string&)> on_digest) {
  Tensor in_order = tensor;
  in_order.payload = window(payload_of(tensor), {0, tensor.nbytes()});
  return std::make_shared<DigestingPayload>(std::move(in_order), std::move(on_digest));
}

}  // namespace tensorctl
