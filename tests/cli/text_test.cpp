// CSV, TSV and JSON as people and spreadsheets save them.
#include <cmath>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Loaded {
  std::string description;  // "int64 [2,3]"
  std::string data;
  std::string notes;
};

Loaded load_text(const std::string& format, const std::string& text,
                 const std::string& dtype = "") {
  Loaded loaded;
  Context context;
  context.on_note = [&](const auto& note) { loaded.notes += note; };
  ReadOptions options{.format = format};
  if (!dtype.empty()) options.dtype = parse_dtype(dtype);
  const Pipe pipe(text);
  const Tensor tensor = load(pipe.path(), options, context).tensors[0];
  loaded.description = tensor.dtype.name() + " " + to_string(tensor.shape);
  loaded.data = data_of(tensor);
  return loaded;
}

using Refusals = std::vector<std::pair<std::string, std::vector<std::string>>>;

void check_refusals(const std::string& format, const Refusals& refusals,
                    const std::string& dtype = "") {
  for (const auto& refusal : refusals) {
    INFO(refusal.first.substr(0, 80));
    check_contains(error_of([&] { load_text(format, refusal.first, dtype); }), refusal.second);
  }
}

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string text;
  for (const char c : ascii) text += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return text;
}

TEST_CASE("every way to save a table gives the same values") {
  const std::string clean = "1,2.5\r\n-3,4\r\n";
  for (const std::string& text :
       std::vector<std::string>{clean,
                                "\xef\xbb\xbf" + clean,
                                "\xff\xfe" + utf16(clean, false),
                                "\xfe\xff" + utf16(clean, true),
                                std::string("\xff\xfe\0\0", 4) + utf16(utf16(clean, false), false),
                                "1,2.5\r-3,4",
                                "\n,,\n1,2.5\n;\n \n-3,4\n,\n\x1a",
                                "# made, by; hand\n1,2.5 # first\n  # between\n-3,4\n",
                                "\"1\",\"2.5\"\n\"-3\", \"4\"\n",
                                "\"1\",\"2,5\"\n-3,4\n",
                                "1;2,5\n-3;4\n",
                                "1;2.5\n-3;4\n",
                                "1\t2,5\n-3\t4\n",
                                "1,0 2,5\n-3,0 4,0\n",
                                "sep=|\n1|2.5\n-3|4\n",
                                "   1   25e-1\n  -3   +4  \n",
                                "1,\t2.5\n-3,\t4\n",
                                ",1,2.5,\n,-3,4,\n",
                                "1,\uff12\uff0e\uff15\n-3,4\n",
                                "1,2.5\xc2\xa0\n\u22123,4\n"}) {
    INFO(text);
    const Loaded loaded = load_text("csv", text);
    CHECK(loaded.description == "float64 [2,2]");
    CHECK(loaded.data == f64({1, 2.5, -3, 4}));
    CHECK(loaded.notes.empty());
  }
}

TEST_CASE("UTF-16 needs its mark, and whole characters") {
  const Sandbox box;
  const std::string rows = utf16("1,2\n3,4\n", false);
  box.write("bare.csv", rows);
  box.refuses("tensorctl print bare.csv",
              {"bare.csv", "UTF-16 without a byte order mark", "UTF-8"});
  box.write("cut.csv", "\xff\xfe" + rows + "5");
  box.refuses("tensorctl print cut.csv", {"cut.csv", "truncated", "byte 18"});
  // A surrogate pair that straddles the end of the first 256 KiB.
  const std::string comment =
      utf16("#" + std::string(131'069, ' '), false) + std::string("\x3d\xd8\x00\xde\n\0", 6);
  CHECK(load_text("csv", "\xff\xfe" + comment + rows).data == i64({1, 2, 3, 4}));
}

TEST_CASE("titles and headers are skipped with a note") {
  for (const std::string heading :
       {"x;y\n", "Run 3, 2024\n\nx1;x2\n", "2024 results;\n", "\"a;\nb\";\"c \"\"d\"\"\"\n"}) {
    const Loaded loaded = load_text("csv", heading + "1;2\n3;4\n");
    CHECK(loaded.data == i64({1, 2, 3, 4}));
    check_contains(loaded.notes, {"skipped", "line 1"});
  }
}

TEST_CASE("a doubtful reading gets a note") {
  check_contains(load_text("csv", "price\n1,5\n2,25\n").notes, {"two columns", "sep=;"});
  CHECK(load_text("csv", "sep=;\nprice\n1,5\n2,25\n").data == f64({1.5, 2.25}));
  check_contains(load_text("csv", "1,050,7\n").notes, {"column 2", "thousands"});
  check_contains(load_text("csv", "20\t3.000\n").notes, {"'3.000'", "thousands"});
  check_contains(load_text("csv", "0,1\n0.5,2\n").notes, {"header"});
  check_contains(load_text("csv", "1\n\n2\n").notes, {"line 2", "nan"});
  check_contains(load_text("csv", "1e-999\n").notes, {"1 nonzero value became zero"});
}

TEST_CASE("a damaged or ambiguous table is refused") {
  check_refusals("csv", {{"1,2\n3\n", {"line 2, column 2", "1 value", "nan"}},
                         {"1\n2,5\n", {"line 2", "2 values", "sep=;"}},
                         {"1,2\n3,x\n", {"line 2, column 2", "'x'", "nan"}},
                         {"1,x\n3,4\n", {"line 1, column 2", "looks like data"}},
                         {"1O\n2\n", {"line 1", "'1O'"}},
                         {"NA,NA\n1,2\n", {"line 1", "'NA'"}},
                         {"1\n#N/A\n2\n", {"line 2", "'#N/A'"}},
                         {"1\n\"\"\n2\n", {"line 2", "empty"}},
                         {"1\t\t3\n", {"line 1, column 2", "empty"}},
                         {"a,b,c\n1,2,\n3,4,\n", {"line 2, column 3", "empty"}},
                         {"1.234,5;6\n1;2\n", {"line 1", "thousands"}},
                         {"id,v\na,1\nb,2\n", {"line 2, column 1", "'a'"}},
                         {"1;2\n1.234,5;6\n", {"line 2", "thousands"}},
                         {"1.234;5\n", {"'1.234'", "ambiguous"}},
                         {"\"1,234\",5\n", {"'1,234'", "ambiguous"}},
                         {"1.234;5,5\n", {"one decimal mark"}},
                         {"1 234\t5\n", {"'1 234'"}},
                         {"1e999\n", {"float64"}},
                         {"true\n2\n", {"line 2", "mixes"}},
                         {"1+2j\n", {"ReadOptions::dtype=complex"}},
                         {"# nothing\n", {"no rows"}},
                         {"\xff\xfex", {"truncated"}},
                         {std::string(5000, '1'), {"limit"}}});
  CHECK(load_text("csv", "1.125;5\n", "f64").data == f64({1.125, 5}));
}

TEST_CASE("integers stay exact") {
  CHECK(load_text("csv", "9007199254740993\n-9223372036854775808\n").data ==
        i64({9007199254740993, INT64_MIN}));
  const Loaded large = load_text("csv", "1\n18446744073709551615\n");
  CHECK(large.description == "uint64 [2]");
  CHECK(large.data == i64({1, -1}));
  check_refusals("csv", {{"18446744073709551616\n", {"neither", "ReadOptions::dtype=float64"}},
                         {"-1\n9223372036854775808\n", {"line 2", "both"}},
                         {"9007199254740993\n0.5\n", {"line 1", "exactly"}},
                         {"0.5\n9007199254740993\n", {"line 2", "exactly"}}});
  CHECK(load_text("csv", "18446744073709551616\n", "f64").data == f64({0x1p64}));
}

TEST_CASE("a named dtype is rounded to once, and must hold the values") {
  // 2049 and 2051 lie just between float16 values, and are the nearest float64 to these.
  CHECK(
      load_text("csv", "2049,2049.0000000000000000001,2051,2050.9999999999999999999", "f16").data ==
      u16({0x6800, 0x6801, 0x6802, 0x6801}));
  CHECK(load_text("csv", "16777217.0000000000001", "f32").data == f32({16777218}));
  CHECK(load_text("csv", "1,-2,7.0e0", "int4").data == u8({0xe1, 0x07}));
  CHECK(load_text("csv", "TRUE,false,1", "bool").data == u8({1, 0, 1}));
  CHECK(load_text("csv", "(1e+0-2j) 3j 4", "complex64").data == f32({1, -2, 0, 3, 4, 0}));
  check_refusals("csv", {{"1,256", {"column 2", "uint8"}}, {"1.5", {"not an integer"}}}, "u8");
  check_refusals("csv", {{"65520", {"float16"}}}, "f16");
  check_refusals("csv", {{"1e39", {"float32"}}}, "f32");
}

TEST_CASE("JSON arrays") {
  CHECK(load_text("json", " 7 ").description == "int64 []");
  CHECK(load_text("json", "[[],[]]").description == "float64 [2,0]");
  CHECK(load_text("json", "[[[true],[false]]]").description == "bool [1,2,1]");
  CHECK(load_text("json", "[1, -Infinity,\r\n\"inf\", \"2.5\"]").data ==
        f64({1, -HUGE_VAL, HUGE_VAL, 2.5}));
  check_refusals("json", {{"{\"a\":[1]}", {"object", "jq"}},
                          {"[[1,2],\n [3]]", {"line 2, column 2", "1 item"}},
                          {"[1,[2]]", {"column 4", "equally deep"}},
                          {"[[],[1]]", {"1 item"}},
                          {"[[],[[]]]", {"equally deep"}},
                          {"[1,null]", {"'null'", "NaN"}},
                          {"[1,]", {"a value"}},
                          {"[1 2]", {"','"}},
                          {"[1,2", {"truncated"}},
                          {"[1]\n[2]", {"line 2", "should end"}},
                          {std::string(27, '['), {"limit of 26"}}});
}

TEST_CASE_FIXTURE(Sandbox, "the text that is written") {
  write("x.npy", npy_file("<f4", "(2, 3)", f32({1, -0.0F, 0.1F, NAN, -INFINITY, 1e30F})));
  CHECK(output("tensorctl convert x.npy --format csv") == "1.0,-0.0,0.1\nnan,-inf,1e+30\n");
  CHECK(output("tensorctl convert x.npy --format tsv") == "1.0\t-0.0\t0.1\nnan\t-inf\t1e+30\n");
  CHECK(output("tensorctl convert x.npy --format json") ==
        "[[1.0,-0.0,0.1],\n [\"nan\",\"-inf\",1e+30]]\n");
  write("c.npy", npy_file("|i1", "(1, 1, 2)", u8({1, 0xff})));
  refuses("tensorctl convert c.npy -o c.csv", {"2 axes", "view --shape -1,2"});
  CHECK(output("tensorctl view c.npy --shape -1,2 --format csv") == "1,-1\n");
}

TEST_CASE_FIXTURE(Sandbox, "options that describe text") {
  write("x.txt", "1 2 3 4\n");
  CHECK(output("tensorctl convert x.txt --in-shape 2,-1,1 --format json") ==
        "[[[1],\n  [2]],\n [[3],\n  [4]]]\n");
  refuses("tensorctl inspect x.txt --in-shape 3", {"[1,4]", "--in-shape"});
  refuses("tensorctl inspect x.txt --in-offset 2", {"--in-offset"});
  refuses("tensorctl inspect x.txt --in-endian big", {"--in-endian"});
}

TEST_CASE_FIXTURE(Sandbox, "a pipe of more values than fit in memory, with a late float") {
  CHECK(
      output("(yes 1 | head -n 12000000 || true; echo 0.5) | (cap_memory 90000; tensorctl convert "
             "--in-format csv --format csv --threads 2) | uniq -c | tr -s ' '") ==
      "12000000 1.0\n 1 0.5\n");
}

}  // namespace
}  // namespace tensorctl::test
