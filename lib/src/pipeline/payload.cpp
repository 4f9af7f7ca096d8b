#include "pipeline/payload.h"

#include <stdexcept>

#include "core/fail.h"

namespace tensorctl {
namespace {

class GeneratingReader final : public Reader {
 public:
  explicit GeneratingReader(Generate generate) : generate_(std::move(generate)) {}

  Fetch request(Range range, Workspace& workspace) override {
    return request_into(range, {}, workspace);
  }

  Fetch request_into(Range range, const CallerMemory& target, Workspace& workspace) override {
    return [this, range, target, &workspace] {
      const MutableBytes out = target.room_for(range, workspace);
      if (!out.empty()) generate_(range.offset, out, workspace);
      return out;
    };
  }

 private:
  Generate generate_;
};

class OwningReader final : public Reader {
 public:
  OwningReader(PayloadPtr payload, const Context& context)
      : payload_(std::move(payload)), reader_(payload_->open(context)) {}

  Fetch request(Range range, Workspace& workspace) override {
    return reader_->request(range, workspace);
  }
  Fetch request_into(Range range, const CallerMemory& target, Workspace& workspace) override {
    return reader_->request_into(range, target, workspace);
  }
  Block read_tile(int64_t index, Workspace& workspace) override {
    return reader_->read_tile(index, workspace);
  }
  void finish() override { reader_->finish(); }

 private:
  PayloadPtr payload_;
  std::unique_ptr<Reader> reader_;
};

class MemoryPayload final : public Payload {
 public:
  MemoryPayload(Bytes bytes, std::shared_ptr<const void> owner)
      : Payload(std::ssize(bytes)), bytes_(bytes), owner_(std::move(owner)) {}

  std::unique_ptr<Reader> open(const Context&) const override {
    return generating_reader([this](int64_t offset, MutableBytes out, Workspace&) {
      std::memcpy(out.data(), bytes_.data() + offset, out.size());
    });
  }

  PayloadPtr part(Range range) const override {
    return memory_payload(bytes_.subspan(range.offset, range.size), owner_);
  }

  bool can_map() const override { return true; }
  std::optional<Mapping> map(const Context&, Verify) const override {
    return Mapping{bytes_, owner_};
  }

  void describe(std::vector<std::string>& steps) const override {
    steps.push_back(fmt::format("take {} bytes from memory", size()));
  }

 private:
  Bytes bytes_;
  std::shared_ptr<const void> owner_;
};

class FilePayload final : public Payload {
 public:
  FilePayload(std::shared_ptr<const File> file, Range range)
      : Payload(range.size), file_(std::move(file)), offset_(range.offset) {
    // The hold keeps the file alive too, so one pointer serves; a model can have 400,000 of these.
    if (const auto held = file_->hold_range(range)) file_ = {held, file_.get()};
  }

  // Reading into a reused buffer is as fast as mapping, and keeps the resident size small.
  std::unique_ptr<Reader> open(const Context&) const override {
    if (File::Pass pass = file_->start_pass({offset_, size()})) {
      return generating_reader(
          [this, pass = std::move(pass)](int64_t offset, MutableBytes out, Workspace&) {
            pass(offset_ + offset, out);
          });
    }
    return generating_reader([this](int64_t offset, MutableBytes out, Workspace& workspace) {
      workspace.hold(file_->read(offset_ + offset, out));
    });
  }

  PayloadPtr part(Range range) const override {
    return file_payload(file_->shared_from_this(), {offset_ + range.offset, range.size});
  }

  bool can_map() const override { return file_->can_map(); }
  std::optional<Mapping> map(const Context&, Verify) const override {
    return file_->map({offset_, size()});
  }

  void describe(std::vector<std::string>& steps) const override {
    steps.push_back(
        fmt::format("read {} bytes of {} at offset {}", size(), file_->name(), offset_));
  }

 private:
  std::shared_ptr<const File> file_;
  int64_t offset_;
};

}  // namespace

Block Reader::read_tile(int64_t, Workspace&) { throw std::logic_error("a payload has no tiles"); }

PayloadPtr Payload::part(Range) const { return nullptr; }

std::optional<Mapping> Payload::map(const Context&, Verify) const { return {}; }

PayloadPtr memory_payload(Bytes bytes, std::shared_ptr<const void> owner) {
  return std::make_shared<MemoryPayload>(bytes, std::move(owner));
}

PayloadPtr memory_payload(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return memory_payload(bytes_of(*owner), owner);
}

PayloadPtr file_payload(std::shared_ptr<const File> file, Range range) {
  return std::make_shared<FilePayload>(std::move(file), range);
}

std::unique_ptr<Reader> owning_reader(PayloadPtr payload, const Context& context) {
  return std::make_unique<OwningReader>(std::move(payload), context);
}

std::unique_ptr<Reader> generating_reader(Generate generate) {
  return std::make_unique<GeneratingReader>(std::move(generate));
}

}  // namespace tensorctl
