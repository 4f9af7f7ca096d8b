// hash, delta and patch. The interop tests check digests and coded bytes against Python.
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Versions : Sandbox {
  Versions() {
    std::string weights = Random(1).bytes(5'000'000);
    for (const std::string name : {"0", "1", "2"}) {
      save(path(name + ".safetensors"),
           {{tensor_of("bf16", {2500, 1000}, weights, "w"), tensor_of("u8", {2}, "ab", "b")}});
      for (size_t i = 0; i < weights.size(); i += 1000) ++weights[i];
    }
    output("tensorctl delta 0.safetensors 1.safetensors -o 1.tensor");
    output("tensorctl delta 1.safetensors 2.safetensors -o 2.tensor");
  }
};

TEST_CASE_FIXTURE(Versions, "deltas apply in order, from files and through pipes") {
  CHECK(read("1.tensor").size() < 10'000);
  const std::string is_last = " --format safetensors | cmp - 2.safetensors";
  output("TMPDIR=/nowhere tensorctl patch 0.safetensors 1.tensor 2.tensor" + is_last);
  output(
      "export TMPDIR=/nowhere; tensorctl delta <(cat 1.safetensors) - < <(cat 2.safetensors) | "
      "tensorctl patch <(cat 0.safetensors) <(cat 1.tensor) -" +
      is_last);
  output("tensorctl delta 1.safetensors 2.safetensors | cat > piped.tensor");
  output("tensorctl convert 1.safetensors -z --device cuda:0 -o z.tensor");
  output("tensorctl patch z.tensor piped.tensor" + is_last);
  output("tensorctl patch 1.safetensors 2.tensor -t b -o b.npy");
  CHECK(output("tensorctl convert b.npy --format raw") == "ab");
}

TEST_CASE_FIXTURE(Versions, "a wrong base, a wrong order and a delta read as a model are errors") {
  refuses("tensorctl patch 1.safetensors 1.tensor -o o.safetensors",
          {"1.tensor", "'w'", "the model that it was made from"});
  refuses("tensorctl patch 0.safetensors 2.tensor 1.tensor -o o/", {"'w'", "in order"});
  refuses("tensorctl patch 0.safetensors 1.tensor 1.tensor -o o.npz", {"'w'"});
  refuses("tensorctl convert 0.safetensors -t b | tensorctl patch - 1.tensor -o o.tensor",
          {"'w'", "lacks"});
  refuses("tensorctl patch 0.safetensors 1.safetensors -o o.tensor", {"no delta"});
  refuses("tensorctl delta 0.safetensors 1.safetensors -o d.safetensors", {".tensor"});
  for (const std::string command :
       {"convert 1.tensor -o o.tensor", "hash 1.tensor", "check 1.tensor",
        "inspect --stats 1.tensor", "diff 1.tensor 1.safetensors -t w", "print 1.tensor",
        "nonzero 1.tensor", "patch 1.tensor 2.tensor -o o.tensor",
        "delta 1.tensor 2.safetensors -o o.tensor"})
    refuses("tensorctl " + command, {"1.tensor", "patch"});
  check_contains(output("tensorctl inspect 1.tensor --json"), {R"("codec":"delta")"});
}

TEST_CASE_FIXTURE(Versions, "a damaged delta is refused, or the damage changes nothing") {
  const std::string good = read("1.tensor");
  int refused = 0;
  for (size_t at = 0; at < good.size(); at += kSanitized ? 23 : 5) {
    INFO("byte ", at);
    std::string damaged = good;
    damaged[at] ^= 1;
    const std::string error = error_of([&] {
      apply_deltas({{path("0.safetensors"), write("bad.tensor", damaged)}},
                   {.path = path("o.safetensors")});
    });
    refused += error != "no error" ? 1 : 0;
    if (error == "no error") output("cmp o.safetensors 1.safetensors && rm o.safetensors");
    REQUIRE(files().find("o.safetensors") == std::string::npos);
  }
  CHECK(refused > 10);
  refuses("head -c -70 1.tensor | tensorctl patch 0.safetensors - -o o.tensor", {});
}

TEST_CASE_FIXTURE(Sandbox, "a delta keeps order, shapes, layouts, devices and packed dtypes") {
  const Tensor image = tensor_of("u8", {1, 3, 2, 2}, counting(0, 12), "image");
  const Tensor nibbles = tensor_of("int4", {3}, "\x21\x03", "nibbles");
  Tensor moved = repack(image, {.to = Layout::from_tag("acdb")});
  moved.device = parse_device("cuda:1");
  Tensor blocked = repack(image, {.to = Layout::from_tag("aBcd4b")});
  blocked.name = "blocked";
  save(path("old.tensor"), {{image, nibbles, tensor_of("u8", {4}, "abcd", "flat"),
                             tensor_of("u8", {1}, "a", "cast"), blocked}});
  save(path("new.tensor"),
       {{tensor_of("u16", {1}, "ab", "cast"), blocked, tensor_of("u8", {2, 2}, "abce", "flat"),
         tensor_of("int4", {3}, "\x21\x04", "nibbles"), moved,
         tensor_of("f32", {0, 2}, "", "empty")},
        {{"sizes", "[1,2]", true}}});
  notes("tensorctl delta old.tensor new.tensor -o d.tensor", {"stored whole", "3 tensors"});
  output("tensorctl patch old.tensor d.tensor | cmp - new.tensor");
}

// These files are never written again. Between them they have every coding.
TEST_CASE_FIXTURE(Sandbox, "deltas of version 1 still apply") {
  for (const std::string name : {"delta", "delta-streamed"}) {
    output("cd $SOURCE/tests/data/v1; tensorctl patch delta-old.tensor " + name +
           ".tensor | cmp - delta-new.tensor");
  }
}

TEST_CASE_FIXTURE(Sandbox, "a manifest names what differs, is missing or is extra") {
  const auto model = [&](const std::string& name, const std::string& shape, const std::string& b,
                         const std::string& last) {
    write(name + ".safetensors",
          safetensors_file(
              {{"a", "U8", shape, "abcd"}, {"b", "U8", "[1]", b}, {last, "U8", "[4]", "abcd"}}));
  };
  model("m", "[4]", "x", "c");
  model("other", "[4]", "y", "d");
  model("reshaped", "[2,2]", "x", "c");
  // The digest of "abcd" is the one that sha256sum gives.
  check_contains(output("tensorctl hash m.safetensors --algorithm sha256 | tee sha"),
                 {"88d4266fd4e6338d13b845fcf289579d209c897823b9217da3e161936f031589  a\n"});
  output("tensorctl hash m.safetensors > plain; tensorctl hash m.safetensors --json > json");
  output(R"(sed 's/$/\r/' plain | sort | iconv -t UTF-16 > windows)");
  for (const std::string manifest : {"sha", "plain", "json", "windows"}) {
    const std::string check = "tensorctl hash --check " + manifest;
    output(check + " m.safetensors");
    output(check + " other.safetensors -t a");
    const Result other = run(check + " other.safetensors");
    CHECK(other.status == 1);
    CHECK(other.out == "differs  b\nmissing  c\nextra    d\n");
    CHECK(run(check + " reshaped.safetensors").out ==
          (manifest == "json" ? "differs  a\n" : "differs  *\n"));
  }
  write("bad", "12ab  a\n");
  refuses("tensorctl hash m.safetensors --check bad", {"bad", "line 1"});
  refuses("tensorctl hash m.safetensors other.safetensors", {"'a'", "one by one"});
  CHECK(output("tensorctl group m.safetensors --by hash --json | jq -c .indices") ==
        "[0,2]\n[1]\n");
}

}  // namespace
}  // namespace tensorctl::test
