// Outputs, pipes, signals and terminals.
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Streams : Sandbox {
  Streams() {
    write("a.npy", npy_file("|u1", "(2,)", u8({0, 1})));
    write("b.npy", npy_file("|u1", "(2,)", u8({2, 0})));
    write("big.npy", npy_file("|u1", "(1000, 4000)", std::string(4'000'000, 'x')));
  }
};

TEST_CASE_FIXTURE(Streams, "an existing file needs -f, and survives a failure") {
  write("o.raw", "old");
  refuses("tensorctl convert a.npy -o o.raw", {"o.raw", "-f"});
  refuses("head -c 3000000 big.npy | tensorctl convert -f -o o.raw", {"truncated"});
  CHECK(read("o.raw") == "old");
  CHECK(output("chmod 600 o.raw; tensorctl convert a.npy -f -o o.raw; stat -c %a o.raw") ==
        "600\n");
  CHECK(read("o.raw") == u8({0, 1}));
}

TEST_CASE_FIXTURE(Streams, "the output may be an input") {
  output("tensorctl convert a.npy --dtype u16 -f -o a.npy");
  CHECK(data_of(load(path("a.npy")).tensors[0]) == u16({0, 1}));
}

TEST_CASE_FIXTURE(Streams, "outputs that cannot be written") {
  refuses("tensorctl convert a.npy -o o.bin", {"o.bin", "ambiguous", "--format"});
  refuses("tensorctl convert a.npy -o missing/o.npy", {"missing/o.npy"});
  refuses("tensorctl convert a.npy b.npy -o o.npy", {"one tensor", "--tensor"});
  refuses("tensorctl convert a.npy a.npy -o o.tensor", {"'a'", "unique"});
  refuses("tensorctl convert a.npy --sidecar -o o.npy", {"--sidecar"});
}

TEST_CASE_FIXTURE(Streams, "devices and FIFOs are written directly") {
  CHECK(
      output("mkfifo p; tensorctl convert a.npy -o p & tensorctl nonzero p; wait $!; test -p p") ==
      "1\n");
  CHECK(output("tensorctl convert a.npy -o /dev/stdout --format raw") == u8({0, 1}));
  CHECK(output("tensorctl convert a.npy -o /dev/null").empty());
}

TEST_CASE_FIXTURE(Streams, "a sidecar is never left stale") {
  output("tensorctl convert a.npy -o o.raw --sidecar");
  CHECK(read("o.raw.json") ==
        R"({"name":"a","dtype":"uint8","bits":8,"shape":[2],"layout":"a","device":"cpu"})"
        "\n");
  refuses("tensorctl inspect o.raw --in-dtype i8", {"contradicts the sidecar"});
  output("tensorctl convert b.npy --dtype f32 -f -o o.raw");
  CHECK(load(path("o.raw")).tensors[0].dtype.name() == "float32");
  output("tensorctl convert b.npy -f -o o.raw --format npy");
  CHECK(files() == "a.npy b.npy big.npy o.raw");
  write("a.npy.json", R"({"dtype":"uint8","shape":[2],"about":"something else"})");
  CHECK(output("tensorctl convert b.npy -f -o a.npy; tensorctl nonzero a.npy; ls a.npy.json") ==
        "0\na.npy.json\n");
}

TEST_CASE_FIXTURE(Streams, "a failure upstream never looks whole downstream") {
  // The checksum fails only after every byte of the payload has been sent.
  std::string damaged = output("tensorctl convert big.npy");
  damaged[1000] = 'y';
  write("bad.tensor", damaged);
  const Result result = run("tensorctl convert bad.tensor --format raw");
  CHECK(result.status == 2);
  CHECK(result.out.size() < 4'000'000);
  CHECK(run("tensorctl convert bad.tensor --format npy | tensorctl convert -o o.npy").status == 2);
  refuses("tensorctl repack bad.tensor --to ba -o o.tensor", {"bad.tensor", "'big'", "checksum"});
  refuses("cat bad.tensor | tensorctl repack --to ba -o o.tensor", {"checksum"});
  refuses("tensorctl nonzero bad.tensor --count", {"checksum"});
  CHECK(files() == "a.npy b.npy bad.tensor big.npy");
}

TEST_CASE_FIXTURE(Streams, "a stream never stops at the end of an earlier part") {
  // Parts of 256 bytes, which divides the size of any buffer, and then one that fails.
  const std::string part = output("tensorctl convert a.npy");
  REQUIRE(part.size() == 256);
  for (const int count : {1023, 1024, 1025}) {
    std::string parts;
    for (int i = 0; i < count; ++i) parts += part;
    write("parts", parts + part.substr(0, 193));
    CHECK(run("cat parts | tensorctl convert > out").status == 2);
    CHECK(run("tensorctl inspect out").status == 2);
    write("parts", parts + part.substr(0, 192) + "x" + part.substr(193));
    CHECK(run("cat parts | tensorctl convert > out").status == 2);
    CHECK(run("tensorctl inspect out").status == 2);
  }
}

TEST_CASE_FIXTURE(Streams, "a pipe of several parts") {
  const std::string both = "cat a.npy b.npy | tensorctl ";
  CHECK(output(both + "convert --dtype f16 | tensorctl nonzero --names") ==
        "tensor\t1\ntensor.1\t0\n");
  CHECK(output(both + "convert -t tensor.1 --format raw") == u8({2, 0}));
  refuses(both + "convert -o o.safetensors", {"more than one file", "safetensors"});
  refuses(both + "nonzero", {"more than one file", "--names"});
  CHECK(output("cat a.npy b.npy > ab.npy; tensorctl nonzero < ab.npy") ==
        "tensor\t1\ntensor.1\t0\n");
}

TEST_CASE_FIXTURE(Streams, "all of a pipe's parts come before the next input") {
  CHECK(output("cat a.npy b.npy | tensorctl convert - a.npy | tensorctl nonzero") ==
        "tensor\t1\ntensor.1\t0\na\t1\n");
  // The second FIFO has no writer until the first has been read.
  CHECK(output("mkfifo p q; (cat big.npy > p; cat a.npy > q) & timeout 60 tensorctl nonzero p q "
               "--count") == "p\t4000000\nq\t1\n");
  CHECK(output("for i in $(seq 9); do cat big.npy; done | tensorctl convert --dtype f64 | "
               "TMPDIR=/missing tensorctl inspect - a.npy --json | wc -l") == "10\n");
}

TEST_CASE_FIXTURE(Streams, "a pipe is judged as a whole") {
  const std::string both = "cat a.npy big.npy | tensorctl ";
  CHECK(output(both + "repack --to ba | tensorctl inspect --json | jq -r .layout") == "a\nba\n");
  CHECK(output(both +
               "convert --dtype f16 --keep tensor | tensorctl inspect --json | jq -r .dtype") ==
        "uint8\nfloat16\n");
  refuses(both + "repack --to nhwc -o o.tensor", {"needs rank 4"});
  write("meta.safetensors", safetensors_file({}, R"({"z":"1"})"));
  CHECK(output("(cat a.npy; tensorctl convert meta.safetensors) | tensorctl convert -o o.tensor; "
               "tensorctl inspect o.tensor --metadata --json | jq -r .metadata.z") == "1\n");
}

TEST_CASE_FIXTURE(Streams, "memory does not grow with a pipe's parts") {
  const std::string part = output("tensorctl convert a.npy");
  std::string parts;
  for (int i = 0; i < 20'000; ++i) parts += part;
  write("many", parts);
  CHECK(output("cap_memory 65536; cat many | tensorctl nonzero --names --threads 2 | wc -l") ==
        "20000\n");
}

TEST_CASE_FIXTURE(Streams, "a closed pipe ends the command silently") {
  for (const std::string command : {"nonzero", "convert"}) {
    const Result result = run("tensorctl " + command + " big.npy | head -c1");
    CHECK(result.status == 128 + 13);
    CHECK(result.err.empty());
  }
}

TEST_CASE_FIXTURE(Streams, "a signal leaves nothing behind") {
  for (const std::string signal : {"TERM", "KILL"}) {
    // More than the pipe holds has been taken, so the output is under way.
    const Result result =
        run("mkfifo p; tensorctl convert p -o o.tensor & exec 3>p; "
            "head -c 3000000 big.npy >&3; kill -" +
            signal + " $!; rm p; wait $!");
    CHECK(result.status > 128);
    CHECK(files() == "a.npy b.npy big.npy");
  }
}

TEST_CASE_FIXTURE(Streams, "a terminal gets no binary, and is not read") {
  Result result = run_on_terminal("tensorctl convert a.npy");
  CHECK(result.status == 2);
  check_contains(result.out, {"terminal", "-o"});
  result = run_on_terminal("tensorctl inspect");
  CHECK(result.status == 2);
  check_contains(result.out, {"no input"});
}

TEST_CASE_FIXTURE(Streams, "colour follows the terminal and NO_COLOR") {
  check_contains(run_on_terminal("tensorctl inspect a.npy").out, {"\x1b[1mname"});
  CHECK(run_on_terminal("NO_COLOR=1 tensorctl inspect a.npy missing").out.find('\x1b') ==
        std::string::npos);
}

TEST_CASE_FIXTURE(Streams, "slow work shows a progress bar on a terminal") {
  const std::string slowly =
      "(head -c 2000000 big.npy; sleep 0.7; tail -c +2000001 big.npy) | tensorctl convert -o "
      "/dev/null";
  check_contains(run_on_terminal(slowly).out, {"\r[#", "% ", " of 3.8 MiB"});
  CHECK(run_on_terminal(slowly + " -q").out.empty());
  CHECK(run(slowly).err.empty());
}

}  // namespace
}  // namespace tensorctl::test
