// Tensors for the eye: values as text, and plots as text or PNG. Each function reads its tensor
// now, in bounded memory, and takes any layout, any dtype with values and the types of
// with_values().
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "tensorctl/text.h"
#include "tensorctl/transform.h"

namespace tensorctl {

// In a tensor of more than `threshold` elements, each axis shows only `edge` entries at either end.
struct Elision {
  std::int64_t edge = 3;
  std::int64_t threshold = 1000;
};

struct PrintOptions {
  Slice slice;                     // cheaper than slicing first, where little is shown
  std::optional<Elision> elision;  // nothing: every element
  std::int64_t width = 75;         // of a line; 0 never wraps
  bool colour = false;             // NaN and infinity stand out
  // One line with "file", "name", "dtype", "shape" and "values". It is never elided.
  bool json = false;
};

// Nested brackets and aligned columns as NumPy has them, with each value in the shortest text that
// reads back exactly. Of a payload that is stored as it is, only what is shown is read.
void print_values(const Tensor& tensor, const PrintOptions& options, const TextSink& sink,
                  const Context& context = {});

// What a cell of a plot shows of the finite elements that it stands for.
enum class Reduction { kMean, kMin, kMax, kAbsMax };

struct ValueRange {
  double low = 0;
  double high = 1;
};

struct PlotSize {
  std::int64_t width = 0;
  std::int64_t height = 0;
};

// Axes of size 1 are ignored. A matrix gives a heat map, and a vector a chart of value against
// index; only a histogram takes a higher rank. Complex values count as their magnitudes.
struct PlotOptions {
  Slice slice;
  std::string title;  // may hold any bytes
  // The most room to take: characters in all (80 x 24), or pixels within a PNG's axes (640 x 480).
  std::optional<PlotSize> size;
  std::optional<ValueRange> range;  // of the scale or of the bins; by default that of the data
  // By default a heat map takes the mean, and a vector's chart spans from min to max.
  std::optional<Reduction> reduction;
  bool histogram = false;
  std::optional<std::int64_t> bins;  // by default up to 64, of whole widths for integers
  bool log_counts = false;
};

enum class Colours { kNone, k256, kTrue };

// Lines of UTF-8 for a terminal. Without colours, a heat map is drawn in shade characters.
std::string plot_text(const Tensor& tensor, const PlotOptions& options, Colours colours,
                      const Context& context = {});

// The numbers behind plot_text, as one line; docs/seeing.md lists the keys.
std::string plot_json(const Tensor& tensor, const PlotOptions& options,
                      const Context& context = {});

// One plot as a PNG file, which appears, whole, only on commit(). The path "-" is standard output.
class PlotFile {
 public:
  // Refuses at once a terminal, a name without ".png" and, unless `force`, an existing file.
  explicit PlotFile(const std::string& path, bool force = false);
  ~PlotFile();

  // Replaces any earlier drawing.
  void draw(const Tensor& tensor, const PlotOptions& options, const Context& context = {});
  void commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorctl
