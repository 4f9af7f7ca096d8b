// A step is the difference of two words, with its sign in the lowest bit. After a step of
// reinforcement learning few words move, mostly by 1, so the gaps between them and their steps are
// coded. After a fine-tune all move a little, so each gets a byte, and the few that need more are
// listed apart.
#include "delta/chunk_coder.h"

#include <algorithm>
#include <utility>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "kernels/arithmetic.h"
#include "kernels/nonzero.h"

namespace tensorctl {
namespace {

enum class Coding : uint8_t { kSame, kAlone, kSparse, kBytes, kWords };

// As a gap: that many words stay, and the gap goes on. As a step: it is the next in the list.
constexpr uint8_t kEscape = 255;

template <typename Word>
class Stepper {
 public:
  explicit Stepper(bool is_ordered) : sign_(is_ordered ? Word{1} << kTop : 0) {}

  Word between(Word from, Word to) const {
    const Word difference = ordered(to) - ordered(from);
    return static_cast<Word>(difference << 1) ^ all_if(difference >> kTop);
  }

  Word after(Word from, Word step) const {
    const Word sum = ordered(from) + static_cast<Word>(step >> 1 ^ all_if(step & 1));
    return sum ^ (sign_ | (sign_ != 0 ? all_if(static_cast<Word>(~sum) >> kTop) : 0));
  }

 private:
  static constexpr int kTop = 8 * sizeof(Word) - 1;
  static Word all_if(Word bit) { return Word{0} - bit; }

  Word ordered(Word bits) const { return bits ^ (sign_ | (sign_ != 0 ? all_if(bits >> kTop) : 0)); }

  Word sign_;
};

class ChunkText {
 public:
  ChunkText(Coding coding, int64_t room, int level, Workspace& workspace)
      : bytes_(workspace.take(room + 2 * kMostChunkOverhead)),
        level_(level),
        workspace_(workspace) {
    bytes_[size_++] = static_cast<uint8_t>(coding);
  }

  ChunkText& count(int64_t number) {
    store(&bytes_[size_], static_cast<uint32_t>(number));
    size_ += 4;
    return *this;
  }

  ChunkText& planes(const Codec& codec, Bytes words) {
    if (words.empty()) return *this;
    const Bytes coded = encode_chunk(codec, level_, words, workspace_);
    std::ranges::copy(coded, &bytes_[size_]);
    size_ += std::ssize(coded);
    return *this;
  }

  Bytes done() const { return bytes_.first(size_); }

 private:
  MutableBytes bytes_;
  int64_t size_ = 0;
  int level_;
  Workspace& workspace_;
};

// A bit for each word that differs.
Bytes changed_words(Bytes values, Bytes base, int64_t word, Workspace& workspace) {
  constexpr int64_t kStrip = 8192;
  const DType words = builtin_dtype(fmt::format("uint{}", 8 * word));
  const MutableBytes marks = workspace.take(ceil_div(std::ssize(values) / word, 8));
  uint8_t* differences = workspace.take(kStrip).data();
  for (int64_t at = 0; at < std::ssize(values); at += kStrip) {
    const int64_t size = std::min(kStrip, std::ssize(values) - at);
    apply_op(Op::kXor, Lane::kBool, {&values[at], &base[at]}, differences, size);
    mark_nonzero(words, differences, size / word, &marks[at / word / 8]);
  }
  return marks;
}

template <typename Word>
Bytes encode_against(const DeltaCodec& codec, int level, Bytes values, Bytes base,
                     Workspace& workspace) {
  constexpr int64_t kWidth = sizeof(Word);
  const Codec in_planes{.planes = kWidth};
  const int64_t count = std::ssize(values) / kWidth;
  const Stepper<Word> stepper(codec.is_ordered);
  const auto step_at = [&](int64_t i) {
    return stepper.between(load<Word>(&base[i * kWidth]), load<Word>(&values[i * kWidth]));
  };
  const Bytes marks = changed_words(values, base, kWidth, workspace);
  const int64_t changed = count_marks(marks);
  if (changed == 0) return ChunkText(Coding::kSame, 0, level, workspace).done();

  if (changed < count / 3) {
    const MutableBytes gaps = workspace.take(changed + count / kEscape);
    const MutableBytes steps = workspace.take(changed * kWidth);
    int64_t gap_bytes = 0;
    int64_t done = 0;
    int64_t next = 0;
    for_each_mark(marks, [&](int64_t i) {
      for (; i - next >= kEscape; next += kEscape) gaps[gap_bytes++] = kEscape;
      gaps[gap_bytes++] = static_cast<uint8_t>(i - next);
      next = i + 1;
      store(&steps[done++ * kWidth], step_at(i));
    });
    return ChunkText(Coding::kSparse, gap_bytes + std::ssize(steps), level, workspace)
        .count(changed)
        .count(gap_bytes)
        .planes({}, gaps.first(gap_bytes))
        .planes(in_planes, steps)
        .done();
  }

  const MutableBytes bytes = workspace.take(count);
  const MutableBytes steps = workspace.take(count * kWidth);
  int64_t large = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Word step = step_at(i);
    bytes[i] = static_cast<uint8_t>(std::min<Word>(step, kEscape));
    store(&steps[large * kWidth], step);
    large += step >= kEscape ? 1 : 0;
  }
  if (kWidth > 1 && large < count / 4) {
    return ChunkText(Coding::kBytes, count + large * kWidth, level, workspace)
        .count(large)
        .planes({}, bytes)
        .planes(in_planes, steps.first(large * kWidth))
        .done();
  }
  for (int64_t i = 0; i < count; ++i) store(&steps[i * kWidth], step_at(i));
  return ChunkText(Coding::kWords, std::ssize(steps), level, workspace)
      .planes(in_planes, steps)
      .done();
}

class ChunkCursor {
 public:
  ChunkCursor(Bytes coded, Workspace& workspace) : rest_(coded), workspace_(workspace) {}

  int64_t count(int64_t most) {
    if (rest_.size() < 4 || load<uint32_t>(rest_.data()) > most)
      fail_damaged("a count does not fit its chunk");
    return load<uint32_t>(std::exchange(rest_, rest_.subspan(4)).data());
  }

  Bytes planes(int width, int64_t count) {
    const MutableBytes words = workspace_.take(count * width);
    if (count > 0) decode_next_chunk({.planes = width}, rest_, words, workspace_);
    return words;
  }

  void require_end() const {
    if (!rest_.empty()) fail_damaged("a chunk has bytes to spare");
  }

 private:
  Bytes rest_;
  Workspace& workspace_;
};

template <typename Word>
void decode_against(const DeltaCodec& codec, Coding coding, ChunkCursor cursor,
                    MutableBytes values) {
  constexpr int64_t kWidth = sizeof(Word);
  const int64_t count = std::ssize(values) / kWidth;
  const Stepper<Word> stepper(codec.is_ordered);
  const auto move = [&](int64_t i, Word step) {
    store(&values[i * kWidth], stepper.after(load<Word>(&values[i * kWidth]), step));
  };
  Bytes steps;
  const auto next_step = [&] {
    if (steps.empty()) fail_damaged("a chunk has too few steps");
    return load<Word>(std::exchange(steps, steps.subspan(kWidth)).data());
  };
  if (coding == Coding::kSparse) {
    const int64_t changed = cursor.count(count);
    const Bytes gaps = cursor.planes(1, cursor.count(count));
    steps = cursor.planes(kWidth, changed);
    int64_t at = 0;
    for (const uint8_t gap : gaps) {
      at += gap;
      if (at >= count) fail_damaged("a gap leads out of its chunk");
      if (gap != kEscape) move(at++, next_step());
    }
  } else if (coding == Coding::kBytes) {
    const int64_t large = cursor.count(count);
    const Bytes bytes = cursor.planes(1, count);
    steps = cursor.planes(kWidth, large);
    for (int64_t i = 0; i < count; ++i) move(i, bytes[i] == kEscape ? next_step() : bytes[i]);
  } else if (coding == Coding::kWords) {
    const Bytes words = cursor.planes(kWidth, count);
    for (int64_t i = 0; i < count; ++i) move(i, load<Word>(&words[i * kWidth]));
  }
  if (!steps.empty()) fail_damaged("a chunk has steps to spare");
  cursor.require_end();
}

template <typename Body>
auto with_word(int width, const Body& body) {
  return width == 1   ? body(uint8_t{})
         : width == 2 ? body(uint16_t{})
         : width == 4 ? body(uint32_t{})
                      : body(uint64_t{});
}

}  // namespace

Bytes encode_delta_chunk(const DeltaCodec& codec, int level, Bytes values, Bytes base,
                         Workspace& workspace) {
  Bytes against;
  if (!base.empty()) {
    against = with_word(codec.word, [&]<typename Word>(Word) {
      return encode_against<Word>(codec, level, values, base, workspace);
    });
    // Numbers that suit planes do not come near this by themselves; masks and indices may.
    const size_t clearly_best = codec.alone.planes > 1 ? values.size() / 8 : 0;
    if (against.size() <= std::max<size_t>(1, clearly_best)) return against;
  }
  const Bytes alone = ChunkText(Coding::kAlone, std::ssize(values), level, workspace)
                          .planes(codec.alone, values)
                          .done();
  return !against.empty() && against.size() < alone.size() ? against : alone;
}

void decode_delta_chunk(const DeltaCodec& codec, Bytes coded, bool has_base, MutableBytes values,
                        Workspace& workspace) {
  if (coded.empty() || coded[0] > static_cast<uint8_t>(Coding::kWords))
    fail_damaged("a chunk has no known coding");
  const auto coding = static_cast<Coding>(coded[0]);
  coded = coded.subspan(1);
  if (coding == Coding::kAlone) {
    decode_next_chunk(codec.alone, coded, values, workspace);
    return ChunkCursor(coded, workspace).require_end();
  }
  if (!has_base) fail_damaged("a chunk needs a base, and its tensor has none");
  with_word(codec.word, [&]<typename Word>(Word) {
    decode_against<Word>(codec, coding, {coded, workspace}, values);
  });
}

}  // namespace tensorctl
