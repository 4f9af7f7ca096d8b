// The text of nonzero, unique and masked-select.
#include <cmath>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Arrays : Sandbox {
  Arrays() {
    write("x.npy", npy_file("|u1", "(2, 3)", u8({0, 1, 2, 3, 0, 0})));
    write("f.npy", npy_file("<f4", "(6,)", f32({-NAN, -0.0F, 0.1F, NAN, -INFINITY, 0})));
    write("s.npy", npy_file("<f4", "()", f32({2})));
    write("mask.npy", npy_file("|b1", "(3,)", u8({9, 0, 1})));
  }
};

TEST_CASE_FIXTURE(Arrays, "the upper bound comes from the header") {
  CHECK(output("tensorctl nonzero x.npy --bound --json") ==
        R"({"file":"x.npy","name":"x","dtype":"int64","shape":[6,2],"symbolic":[true,false]})"
        "\n");
  CHECK(output("tensorctl nonzero x.npy") == "0\t1\n0\t2\n1\t0\n");
  const std::string shapes = " --bound --json | jq -c '[.name, .shape, .symbolic]'";
  CHECK(output("tensorctl nonzero x.npy --as-tuple" + shapes) ==
        "[\"x.0\",[6],[true]]\n[\"x.1\",[6],[true]]\n");
  CHECK(output("tensorctl view x.npy --dtype blob --bits 8 | tensorctl unique" + shapes) ==
        "[\"x\",[6],[true]]\n");
  CHECK(output("tensorctl masked-select s.npy mask.npy" + shapes) == "[\"s\",[3],[true]]\n");
}

TEST_CASE_FIXTURE(Arrays, "nonzero's forms of text") {
  CHECK(output("tensorctl nonzero x.npy --values --where '>1'") == "0\t2\t2\n1\t0\t3\n");
  CHECK(output("tensorctl nonzero s.npy x.npy --values --limit 1") == "s\t2.0\nx\t0\t1\t1\n");
  CHECK(output("tensorctl nonzero f.npy --values --json | jq -c .value") ==
        "\"nan\"\n0.1\n\"nan\"\n\"-inf\"\n");
  CHECK(output("tensorctl nonzero x.npy --as-tuple") == "0\t0\t1\n1\t2\t0\n");
  CHECK(output("tensorctl nonzero s.npy --as-tuple") == "0\n");
  CHECK(output("tensorctl nonzero x.npy --as-tuple --json | jq -c '[.axis, .index]'") ==
        "[0,[0,0,1]]\n[1,[1,2,0]]\n");
  CHECK(output("tensorctl nonzero x.npy --size 4") == "0\t1\n0\t2\n1\t0\n-1\t-1\n");
  CHECK(output("tensorctl nonzero x.npy --size 1") == "0\t1\n");
  CHECK(output("tensorctl nonzero x.npy --format csv") == "0,1\n0,2\n1,0\n");
  refuses("tensorctl nonzero x.npy --count -o o.npy", {"--count"});
}

TEST_CASE_FIXTURE(Arrays, "--limit stops reading, and indices pass 32 bits") {
  CHECK(output("tensorctl nonzero --in-dtype u8 --in-shape 1000000000000000 --limit 2 < <(yes)") ==
        "0\n1\n");
  output("truncate -s 1G big.raw; printf '\\2' >> big.raw");
  CHECK(output("tensorctl nonzero big.raw --in-dtype uint2") == "4294967296\n");
}

TEST_CASE_FIXTURE(Arrays, "unique and masked-select") {
  CHECK(output("tensorctl unique f.npy --counts") == "-inf\t1\n0.0\t2\n0.1\t1\nnan\t2\n");
  CHECK(output("tensorctl unique s.npy --counts --json") ==
        R"({"file":"s.npy","name":"s","value":2.0,"count":1})"
        "\n");
  CHECK(output("tensorctl repack x.npy --to aB4b --pad-value 9 | tensorctl unique") ==
        "0\n1\n2\n3\n");
  refuses("tensorctl convert x.npy --dtype c64 | tensorctl unique", {"complex"});
  CHECK(output("tensorctl convert x.npy --dtype int4 | tensorctl masked-select - mask.npy") ==
        "0\n2\n3\n0\n");
  output("tensorctl convert x.npy mask.npy -o both.npz");
  CHECK(output("tensorctl masked-select both.npz both.npz::mask -t x") == "0\n2\n3\n0\n");
  refuses("tensorctl masked-select x.npy both.npz", {"both.npz::NAME"});
  refuses("tensorctl masked-select x.npy x.npy", {"must be bool"});
  refuses("tensorctl masked-select f.npy mask.npy", {"[3]", "[6]", "broadcast"});
}

TEST_CASE_FIXTURE(Sandbox, "indices are right where a block ends within a row") {
  write("x.npy", npy_file("|u1", "(1, 1, 1, 1, 1, 200, 250)", std::string(50'000, '\1')));
  std::vector<std::int64_t> rows;
  for (std::int64_t i = 0; i < 50'000; ++i)
    rows.insert(rows.end(), {0, 0, 0, 0, 0, i / 250, i % 250});
  rows.resize(7 * 60'000, -1);
  for (const std::string how : {"", "-z"}) {
    CHECK((output("tensorctl nonzero x.npy --size 60000 --format tensor " + how +
                  " | tensorctl convert --format raw") == i64(rows)));
  }
}

TEST_CASE_FIXTURE(Sandbox, "a bool is true or false in all JSON") {
  write("x.npy", npy_file("|b1", "(2,)", u8({0, 1})));
  CHECK(output("tensorctl unique x.npy --json | jq .value; tensorctl nonzero x.npy --values --json "
               "| jq .value") == "false\ntrue\ntrue\n");
}

}  // namespace
}  // namespace tensorctl::test
