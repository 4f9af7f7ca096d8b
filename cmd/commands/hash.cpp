#include <fmt/core.h>

#include <array>

#include "commands/registry.h"
#include "options/input_options.h"
#include "report/report.h"
#include "tensorctl/identity.h"

namespace tensorctl::cmd {
namespace {

struct HashArgs {
  HashAlgorithm algorithm = HashAlgorithm::kXxh3;
  std::optional<std::string> manifest;
  bool json = false;
  InputArgs input;
};

Manifest read_manifest(const std::string& path) {
  try {
    return parse_manifest(read_text_file(path));
  } catch (Error& error) {
    error.add_context(path);
    throw;
  }
}

int run_hash(const HashArgs& args, const Operands& operands, Console& console) {
  const ModelSource source = source_of(args.input, operands);
  if (!args.manifest) {
    console.print(to_text(hash_model(source, args.algorithm, console.context()), args.json));
    return kDone;
  }
  const std::vector<Mismatch> mismatches =
      check_manifest(source, read_manifest(*args.manifest), console.context());
  constexpr std::array<std::string_view, 3> kWords = {"differs", "missing", "extra"};
  for (const Mismatch& mismatch : mismatches) {
    const std::string_view word = kWords.at(static_cast<size_t>(mismatch.kind));
    console.print(args.json ? JsonObject().text("name", mismatch.name).text("status", word).line()
                            : fmt::format("{:9}{}\n", word, mismatch.name));
  }
  if (mismatches.empty() && !args.json) console.print("the manifest matches\n");
  return mismatches.empty() ? kDone : kAnswerIsNo;
}

}  // namespace

Command hash_command() {
  const auto args = std::make_shared<HashArgs>();
  return {"Print digests that do not depend on format or shards",
          kInputHelp,
          {{"Report",
            {choice_option<HashAlgorithm>("--algorithm", "NAME", "xxh3 (default) or sha256",
                                          args->algorithm, {"xxh3", "sha256"}),
             text_option("--check", "PATH", "Compare with a manifest that this printed",
                         args->manifest),
             json_option(args->json)}},
           input_options(args->input)},
          {"tensorctl hash model.safetensors > manifest.txt",
           "tensorctl convert model.safetensors -z | tensorctl hash --check manifest.txt",
           "tensorctl hash x.npy --algorithm sha256 --json"},
          runner(args, run_hash)};
}

}  // namespace tensorctl::cmd
