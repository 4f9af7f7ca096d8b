#include "pipeline/scan.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

constexpr size_t kMostPiecesInTask = 256;
constexpr int64_t kLongPass = 64 << 20;

// A job whose reader is open. It lives until its last block is committed.
struct OpenJob {
  Job job;
  const Tensor* tensor = nullptr;
  std::unique_ptr<Reader> reader;
  bool tiled = false;
  int64_t block = 0;
  int64_t pieces = 0;
  int64_t claimed = 0;
  bool ended = false;

  bool satisfied() const { return job.satisfied && job.satisfied(); }
};

// One block of one job.
struct Piece {
  std::shared_ptr<OpenJob> open;
  int64_t index = 0;
  Fetch fetch;
  Block block;
  Commit commit;
  std::exception_ptr error;
};

int64_t weight_of(const Tensor& tensor) { return tensor.payload ? tensor.payload->size() : 0; }

class Scan {
 public:
  // `tensors` may be empty, for a single job that belongs to none.
  Scan(const Context& context, std::span<const Tensor> tensors, size_t count, int64_t total,
       const std::function<Job(size_t)>& make_job, OnError on_error = {})
      : context_(context),
        tensors_(tensors),
        count_(count),
        total_(total),
        make_job_(make_job),
        on_error_(std::move(on_error)) {}

  void run() {
    const int64_t expected = 1 + total_ / (kBlockBytes / 4) + std::ssize(tensors_) / 64;
    run_tasks(context_, expected, [this](Workspace& workspace) { return claim(workspace); });
  }

 private:
  template <typename Step>
  static void attempt(Piece& piece, const Step& step) {
    try {
      step();
    } catch (...) {
      piece.error = std::current_exception();
    }
  }

  void open(OpenJob& open, size_t index) {
    open.job = make_job_(index);
    Job& job = open.job;
    if (!job.accepts_tiles) job.payload = quick_in_order(job.payload);
    const AccessPattern pattern = job.payload->access_pattern();
    open.tiled = job.accepts_tiles && pattern.tiles > 0;
    open.block = round_down_to_nonzero(std::min(pattern.block, job.max_block),
                                       std::lcm(pattern.unit, job.unit));
    open.pieces = open.tiled ? pattern.tiles
                             : std::max<int64_t>(1, ceil_div(job.payload->size(), open.block));
    open.reader = job.payload->open(context_);
  }

  // Returns the share of a full block that the piece is.
  double claim_piece(Piece& piece, Workspace& workspace) {
    if (!current_) {
      piece.open = std::make_shared<OpenJob>();
      if (!tensors_.empty()) piece.open->tensor = &tensors_[next_];
      open(*piece.open, next_++);
      current_ = piece.open;
    }
    piece.open = current_;
    OpenJob& job = *piece.open;
    piece.index = job.claimed++;
    if (job.claimed == job.pieces) current_.reset();
    if (job.tiled) return 1;
    const int64_t offset = piece.index * job.block;
    const Range range{offset, std::min(job.block, job.job.payload->size() - offset)};
    piece.block.starts = {offset};
    piece.fetch = job.reader->request_into(range, job.job.target, workspace);
    return static_cast<double>(range.size) / static_cast<double>(job.block);
  }

  Work claim(Workspace& workspace) {
    auto pieces = std::make_shared<std::vector<Piece>>();
    for (double load = 0; load < 0.5 && pieces->size() < kMostPiecesInTask;) {
      if (current_ && current_->claimed > 0 && current_->satisfied()) current_.reset();
      if (!current_ && next_ == count_) break;
      Piece& piece = pieces->emplace_back();
      attempt(piece, [&] { load += claim_piece(piece, workspace); });
      if (piece.error) {
        current_.reset();
        // A job that can be satisfied may yet turn out not to have needed this piece.
        if (!on_error_ && (!piece.open || !piece.open->job.satisfied)) next_ = count_;
        break;
      }
    }
    if (pieces->empty()) return {};
    return [this, pieces, &workspace]() -> Commit {
      for (Piece& piece : *pieces) {
        if (!piece.error) attempt(piece, [&] { process(piece, workspace); });
      }
      return [this, pieces] {
        for (Piece& piece : *pieces) commit_named(piece);
      };
    };
  }

  static void process(Piece& piece, Workspace& workspace) {
    OpenJob& open = *piece.open;
    if (open.tiled) {
      const CallerMemory& target = open.job.target;
      if (!target.bytes.empty() && open.reader->put_tile(piece.index, target, workspace)) return;
      piece.block = open.reader->read_tile(piece.index, workspace);
    } else {
      piece.block.bytes = piece.fetch();
    }
    piece.commit = open.job.process(piece.block, workspace);
  }

  void commit_named(Piece& piece) {
    if (!piece.open) std::rethrow_exception(piece.error);
    const Tensor* tensor = piece.open->tensor;
    if (tensor == nullptr) return commit(piece, total_);
    with_error_context(*tensor, [&] { commit(piece, weight_of(*tensor)); });
  }

  void commit(Piece& piece, int64_t weight) {
    OpenJob& open = *piece.open;
    if (open.ended) return;
    if (piece.error) return give_up(piece, weight);
    if (piece.index == 0 && open.job.begin) open.job.begin();
    if (piece.commit) piece.commit();
    const bool last = piece.index + 1 == open.pieces;
    if (last) {
      attempt(piece, [&] { open.reader->finish(); });
      if (piece.error) return give_up(piece, weight);
    }
    open.ended = last || open.satisfied();
    if (open.ended && open.job.end) open.job.end();
    if (open.ended) done_ += weight;
    if (context_.on_progress && (!tensors_.empty() || total_ >= kLongPass)) {
      const int64_t partial = open.ended ? 0 : weight / open.pieces * (piece.index + 1);
      context_.on_progress(done_ + partial, total_);
    }
  }

  void give_up(Piece& piece, int64_t weight) {
    try {
      std::rethrow_exception(piece.error);
    } catch (Error& error) {
      if (!on_error_ || error.kind() == ErrorKind::kCancelled) throw;
      const Tensor& tensor = *piece.open->tensor;
      error.add_context(tensor.origin().file, tensor.name);
      piece.open->ended = true;
      done_ += weight;
      on_error_(&tensor - tensors_.data(), error);
    }
  }

  const Context& context_;
  std::span<const Tensor> tensors_;
  size_t count_;
  int64_t total_;
  const std::function<Job(size_t)>& make_job_;
  OnError on_error_;
  size_t next_ = 0;                   // these two belong to the claim step
  std::shared_ptr<OpenJob> current_;  // the job with blocks left to claim
  int64_t done_ = 0;                  // belongs to the commit step
};

}  // namespace

void scan(const Context& context, std::span<const Tensor> tensors,
          const std::function<Job(size_t index)>& make_job, const OnError& on_error) {
  int64_t total = 0;
  for (const Tensor& tensor : tensors) total = checked_add(total, weight_of(tensor));
  Scan(context, tensors, tensors.size(), total, make_job, on_error).run();
}

void scan(const Context& context, Job job) {
  const int64_t total = job.payload->size();
  const std::function<Job(size_t)> make_job = [&](size_t) { return std::move(job); };
  Scan(context, {}, 1, total, make_job).run();
}

void scan_into(const Context& context, const Tensor& tensor, const CallerMemory& target) {
  const auto copy = [&](const Block& block, Workspace&) -> Commit {
    for (size_t i = 0; !block.bytes.empty() && i < block.starts.size(); ++i) {
      uint8_t* place = &target.bytes[block.starts[i]];
      if (place != block.run(i).data()) std::memcpy(place, block.run(i).data(), block.run_size());
    }
    return {};
  };
  // Kernels take their output to be aligned for any element.
  const bool is_aligned = reinterpret_cast<uintptr_t>(target.bytes.data()) % 16 == 0;
  scan(context, {&tensor, 1}, [&](size_t) {
    return Job{.payload = tensor.payload,
               .accepts_tiles = true,
               .target = is_aligned ? target : CallerMemory{},
               .process = copy};
  });
}

}  // namespace tensorctl
