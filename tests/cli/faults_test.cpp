// What goes wrong while a command runs. Each fault is tried at every system call that it could
// meet, and no file may be left but as it was before or as a clean run leaves it.
#include <fmt/core.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <map>

#include "builders/distributed.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

using Snapshot = std::map<std::string, std::string>;

constexpr int kFaultNotReached = 99;

struct Scenario {
  std::string command;
  bool all_or_none = true;  // otherwise, each of its files by itself
};

const std::vector<Scenario>& scenarios() {
  static const std::vector<Scenario> all = {
      {"convert in.npy -o new.tensor"},
      {"repack in.npy --to ba -z -f -o old.tensor"},
      {"convert in.npy --dtype u16 -f -o in.npy"},
      {"convert in.npy old.tensor --max-shard-size 1KB -o model/"},
      {"convert in.npy old.tensor --dtype i16 -f --out-dir .", false}};
  return all;
}

struct Faults : Sandbox {
  Faults() {
    write("in.npy", npy_file("|u1", "(600, 1000)", Random(1).bytes(600'000)));
    output(
        "tensorctl convert in.npy --slice 0 --rename in=old -o old.tensor; "
        "tensorctl convert old.tensor --sidecar -o old.raw");
    before = snapshot();
  }

  Snapshot snapshot() const {
    Snapshot found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path(""))) {
      const std::string name = entry.path().string().substr(path("").size());
      if (entry.is_regular_file()) found[name] = read(name);
    }
    return found;
  }

  // Returns the files as they were, and puts back those of the start.
  Snapshot restore() const {
    Snapshot found = snapshot();
    std::filesystem::remove_all(path(""));
    for (const auto& [name, content] : before) write(name, content);
    return found;
  }

  static std::string faulty(const std::string& faults) {
    return with_faults(faults) + "--threads 2 ";
  }

  void check_files(Snapshot found, const Snapshot& after, const Scenario& scenario,
                   int status) const {
    // Only a process that is killed outright cannot clear away its hidden names.
    if (status == 128 + SIGKILL) {
      std::erase_if(found, [](const auto& file) { return file.first.starts_with(".tensorctl-"); });
    }
    if (status == 0) {
      CHECK((found == after));
    } else if (scenario.all_or_none) {
      CHECK((found == before || (status != 2 && found == after)));
    } else {
      for (const auto& file : before) REQUIRE(found.contains(file.first));
      for (const auto& file : found) {
        const auto is_as_in = [&](const Snapshot& other) {
          return other.contains(file.first) && other.at(file.first) == file.second;
        };
        CHECK((is_as_in(before) || is_as_in(after)));
      }
    }
  }

  // Returns how many runs ended with `status`. The others must have overcome the fault.
  int sweep(const Scenario& scenario, const std::string& calls, const std::string& fault,
            int status) const {
    output("tensorctl " + scenario.command);
    const Snapshot after = restore();
    int failures = 0;
    for (int at = 1;; ++at) {
      const std::string script =
          faulty(fmt::format("FAULT_CALLS=' {} ' FAULT_AT={} {}", calls, at, fault)) +
          scenario.command;
      const Result result = run(script);
      INFO(script, "\n", result.err);
      const Snapshot found = restore();
      if (result.status == kFaultNotReached) return failures;
      REQUIRE((result.status == status || result.status == 0));
      if (result.status == 2) check_contains(result.err, {": cannot "});
      check_files(found, after, scenario, result.status);
      failures += result.status == status ? 1 : 0;
    }
  }

  // On filesystems with unnamed files, without them, and without hard links either.
  void sweep_all(const std::string& calls, const std::string& fault, int status,
                 int filesystems) const {
    for (const Scenario& scenario : scenarios()) {
      for (int plain = 0; plain < filesystems; ++plain) {
        CHECK(sweep(scenario, calls, fmt::format("{} FAULT_PLAIN={}", fault, plain), status) > 0);
      }
    }
  }

  Snapshot before;
};

std::string failing(int code) { return fmt::format("FAULT_ERRNO={}", code); }
std::string signalled(int signal) { return fmt::format("FAULT_SIGNAL={}", signal); }

TEST_CASE_FIXTURE(Faults, "a full disk") {
  sweep_all("write fsync name", failing(ENOSPC), 2, 2);
  const std::string full = faulty("FAULT_CALLS=' write ' FAULT_AT=1 " + failing(ENOSPC));
  refuses(full + "convert in.npy -o new.npy", {"new.npy", "No space left", "free some space"});
  refuses("tensorctl nonzero in.npy > /dev/full", {"standard output", "No space left"});
  refuses("head -c 20000000 /dev/zero | " + full +
              "repack --in-dtype u8 --in-shape 4000,5000 --to ba -o new.npy",
          {"temporary file", "No space left", "TMPDIR"});
}

struct ModelFaults : Faults {
  ModelFaults() {
    output("rm in.npy old.raw old.raw.json");
    write("m/config.json", R"({"torch_dtype":"float32"})");
    write("m/model.safetensors",
          safetensors_file({{"fc.weight", "F32", "[2,2]", f32({1, 2, 3, 4})}}));
    write("lora/adapter_config.json", R"({"peft_type":"LORA","lora_alpha":2})");
    write("lora/adapter_model.safetensors",
          safetensors_file({{"base_model.model.fc.lora_A.weight", "F32", "[1,2]", f32({1, 10})},
                            {"base_model.model.fc.lora_B.weight", "F32", "[2,1]", f32({1, 2})}}));
    for (const auto& [name, content] :
         torch::dcp_files({"model", "w"}, {4}, {{{0}, {2}, {1, 2}}, {{2}, {2}, {3, 4}}}))
      write("dcp/" + name, content);
    output(
        "tensorctl eval 'x * 2' m -o twice.safetensors; tensorctl delta m twice.safetensors -o "
        "step.tensor; tensorctl convert m --quantize fc.weight=fp8 -o fp8/");
    before = snapshot();
  }
};

TEST_CASE_FIXTURE(ModelFaults, "the commands on models, on a full disk and at a signal") {
  for (const Scenario& scenario :
       std::vector<Scenario>{{"eval 'x + 1' m -f -o twice.safetensors"},
                             {"concat m twice.safetensors -f -o old.tensor"},
                             {"split m/model.safetensors --parts 2 --out-dir ranks", false},
                             {"merge m --lora lora -o merged/"},
                             {"merge m twice.safetensors -f -o old.tensor"},
                             {"delta twice.safetensors m -f -o step.tensor"},
                             {"patch m/model.safetensors step.tensor -f -o m/model.safetensors"},
                             {"convert dcp --consolidate -o joined/"},
                             {"convert fp8 --dequantize -o plain/"},
                             {"convert m --quantize fc.weight=int8 -o int8/"}}) {
    CHECK(sweep(scenario, "write fsync name", failing(ENOSPC), 2) > 0);
    CHECK(sweep(scenario, "write name", signalled(SIGINT) + " FAULT_PLAIN=1", 128 + SIGINT) > 0);
    CHECK(sweep(scenario, "write name", signalled(SIGTERM), 128 + SIGTERM) > 0);
  }
  for (const std::string report : {"hash m", "diff m twice.safetensors --explain"})
    refuses("tensorctl -q " + report + " > /dev/full", {"standard output", "No space left"});
}

TEST_CASE_FIXTURE(Faults, "a close that fails") {
  sweep_all("close", failing(EIO), 2, 2);
  // The first close comes before any write, after asking whether the output is a terminal.
  refuses(
      faulty("FAULT_CALLS=' close ' FAULT_AT=2 " + failing(EDQUOT)) + "convert in.npy > /dev/null",
      {"standard output", "quota"});
}

TEST_CASE_FIXTURE(Faults, "an input that cannot be opened or read") {
  sweep_all("open read mmap", failing(EIO), 2, 1);
}

TEST_CASE_FIXTURE(Faults, "a filesystem without hard links") {
  for (const Scenario& scenario : scenarios()) {
    CHECK(sweep(scenario, "name", failing(ENOSPC) + " FAULT_PLAIN=2", 2) > 0);
  }
}

TEST_CASE_FIXTURE(Faults, "SIGINT") {
  sweep_all("write close fsync name", signalled(SIGINT), 128 + SIGINT, 2);
}

TEST_CASE_FIXTURE(Faults, "SIGTERM") {
  sweep_all("write name", signalled(SIGTERM), 128 + SIGTERM, 2);
}

TEST_CASE_FIXTURE(Faults, "SIGKILL") {
  sweep_all("write close fsync name", signalled(SIGKILL), 128 + SIGKILL, 2);
}

TEST_CASE_FIXTURE(Faults, "a raw file and its sidecar change together") {
  const Scenario pair{"view old.raw --dtype i16 --slice ::-1 -f -o old.raw"};
  for (const std::string plain : {" FAULT_PLAIN=0", " FAULT_PLAIN=1"}) {
    CHECK(sweep(pair, "write close fsync", failing(EIO) + plain, 2) > 0);
    CHECK(sweep(pair, "write close fsync name", signalled(SIGTERM) + plain, 128 + SIGTERM) > 0);
  }
  // Where only the very last step fails, no description is better than a wrong one.
  const Result last =
      run(faulty("FAULT_CALLS=' name ' FAULT_AT=2 FAULT_PLAIN=1 " + failing(EIO)) + pair.command);
  CHECK(last.status == 2);
  CHECK(files() == "in.npy old.raw old.tensor");
}

TEST_CASE_FIXTURE(Faults, "a folder that cannot be written") {
  output("mkdir locked; cp old.tensor locked; chmod 555 locked");
  for (const std::string output :
       {"-o locked/new.npy", "-f -o locked/old.tensor", "-o locked/model/", "--out-dir locked"}) {
    refuses(faulty("FAULT_MORTAL=1") + "convert in.npy " + output,
            {"locked/", "Permission denied", "check the permissions"});
  }
  refuses(faulty("FAULT_MORTAL=1") + "convert in.npy --out-dir locked/new",
          {"locked/new", "Permission denied"});
  CHECK(read("locked/old.tensor") == read("old.tensor"));
  output("chmod 755 locked");
}

TEST_CASE_FIXTURE(Faults, "an input that shrinks while it is read, or mapped") {
  for (const auto& [call, command] : {std::pair("read", "convert"), {"mmap", "repack --to ba"}}) {
    refuses(faulty(fmt::format("FAULT_CALLS=' {} ' FAULT_AT=1 FAULT_SHRINK=in.npy", call)) +
                command + " in.npy -f -o old.tensor",
            {"while it was being read", "run again"});
    CHECK(restore().at("old.tensor") == before.at("old.tensor"));
  }
}

TEST_CASE_FIXTURE(Faults, "threads that all meet a shrunken input give one message") {
  write("big.npy", npy_file("|u1", "(4000, 4000)", std::string(16'000'000, 'x')));
  refuses(faulty("FAULT_LINGER=1 FAULT_CALLS=' mmap ' FAULT_AT=1 FAULT_SHRINK=big.npy") +
              "repack big.npy --to ba -o new.tensor",
          {"while it was being read"});
}

TEST_CASE_FIXTURE(Faults, "shards replace their inputs with their index, or not at all") {
  output(
      "tensorctl convert in.npy old.tensor <(tensorctl convert old.tensor --rename old=c) "
      "--slice :50 --max-shard-size 50 -o m/; rm in.npy");
  before = snapshot();
  const Scenario in_place = {"convert m --rename '^=x.' --exclude old -f --out-dir m"};
  for (int plain = 0; plain < 3; ++plain) {
    const std::string filesystem = fmt::format(" FAULT_PLAIN={}", plain);
    CHECK(sweep(in_place, "write fsync name", failing(ENOSPC) + filesystem, 2) > 0);
  }
  CHECK(sweep(in_place, "write name", signalled(SIGTERM), 128 + SIGTERM) > 0);
}

TEST_CASE_FIXTURE(Faults, "short reads and writes, and EINTR, change nothing") {
  for (const Scenario& scenario : scenarios()) {
    output("tensorctl " + scenario.command);
    const Snapshot after = restore();
    output(faulty("FAULT_FLAKY=1") + scenario.command);
    CHECK((restore() == after));
  }
  for (const std::string format :
       {"tensor -z", "npy", "npz -z", "safetensors", "torch", "onnx", "csv"}) {
    CHECK(
        output(fmt::format("{0} convert in.npy --slice :50 --format {1} | {0} nonzero --where "
                           "'>250' --in-format {2}",
                           faulty("FAULT_FLAKY=1"), format, format.substr(0, format.find(' ')))) ==
        output("tensorctl nonzero in.npy --slice :50 --where '>250'"));
  }
}

TEST_CASE_FIXTURE(Faults, "a closed pipe leaves no output of the plan that was being printed") {
  output("mkfifo p");
  const Result result = run(
      "(exec <p) & exec >p; wait $!; rm p; tensorctl convert in.npy --dry-run -f -o old.tensor");
  CHECK(result.status == 128 + SIGPIPE);
  CHECK(result.err.empty());
  CHECK((snapshot() == before));
}

TEST_CASE_FIXTURE(Faults, "an output never costs an input that is still needed") {
  // The shell has emptied the file before the command starts, and that must not look like success.
  refuses("cp in.npy copy.npy; (rm copy.npy; tensorctl convert /dev/fd/3) 3<copy.npy >copy.npy",
          {"empty"});
  write("d/a.npy", npy_file("|u1", "(1,)", "a"));
  write("d/sub/a.npy", npy_file("|u1", "(1,)", "b"));
  refuses("tensorctl convert d --out-dir d/sub -f", {"d/sub/a.npy", "another folder"});
  CHECK(read("d/sub/a.npy").ends_with("b"));

  const std::string scale = safetensors_file({{"w_scale", "F32", "[]", f32({2})}});
  write("m/a.safetensors", scale);
  write("m/b.safetensors", safetensors_file({{"w", "F8_E4M3", "[1]", u8({0x38})}}));
  refuses("tensorctl convert m --dequantize --out-dir m -f",
          {"m/a.safetensors", "m/b.safetensors"});
  CHECK(read("m/a.safetensors") == scale);
}

}  // namespace
}  // namespace tensorctl::test
