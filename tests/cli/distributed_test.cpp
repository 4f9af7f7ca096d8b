// Joining the ranks of a training run, and refusing ranks that do not add up.
#include "builders/distributed.h"

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Ranks : Sandbox {
  void write_dcp(const Shape& shape, const std::vector<torch::DcpChunk>& chunks) const {
    output("rm -rf d");
    for (const auto& [name, content] : torch::dcp_files({"model", "a.w"}, shape, chunks))
      write("d/" + name, content);
  }

  void write_dtensor(int rank, const std::vector<float>& local, const std::string& placements,
                     const Shape& mesh, const Shape& at, std::int64_t length = 10) const {
    torch::Archive archive;
    write(fmt::format("t/rank{}.pt", rank),
          archive.file(torch::dict(
              {{"w", torch::dtensor({length}, archive.vector(local), placements, mesh, at)}})));
  }

  void write_zero(int stage, const std::vector<std::vector<float>>& flats) const {
    write("z/latest", "global_step7\r\n");
    for (size_t rank = 0; rank < flats.size(); ++rank) {
      const std::string stem = fmt::format("zero_pp_rank_{}_mp_rank_00", rank);
      write("z/global_step7/" + stem + "_optim_states.pt",
            torch::zero_partition(stage, static_cast<int>(flats.size()), flats[rank]));
      torch::Archive archive;
      const std::string model =
          torch::zero_model(stage == 3 ? torch::Members{{"a", archive.vector({})}}
                                       : torch::Members{{"frozen", archive.vector({9})}});
      write("z/global_step7/" + (stage == 3 ? stem : "mp_rank_00") + "_model_states.pt",
            archive.file(model));
    }
  }

  // Replaces the model's file of every rank.
  void write_zero_model(const std::string& content) const {
    write("model.pt", content);
    output("for file in z/*/*_model_states.pt; do cp model.pt $file; done");
  }

  std::string values(const std::string& input) const {
    return output("tensorctl print --json " + input + " | jq -cj '[.name, .values]'");
  }
};

TEST_CASE_FIXTURE(Ranks, "chunks that are cut on two axes, and do not line up, are joined") {
  write_dcp({3, 3}, {{{1, 2}, {2, 1}, {5, 8}},
                     {{0, 0}, {2, 2}, {0, 1, 3, 4}},
                     {{3, 0}, {0, 3}, {}},
                     {{0, 2}, {1, 1}, {2}},
                     {{2, 0}, {1, 2}, {6, 7}}});
  CHECK(values("d") == R"(["model.a.w",[[0,1,2],[3,4,5],[6,7,8]]])");
  CHECK(values("d --slice 1:,::2") == R"(["model.a.w",[[3,5],[6,8]]])");
  CHECK(output("tensorctl repack d --permute 1,0 --format raw") ==
        f32({0, 3, 6, 1, 4, 7, 2, 5, 8}));
  CHECK(output("tensorctl convert d --out-dir mirror; ls mirror") == "model.safetensors\n");
}

TEST_CASE_FIXTURE(Ranks,
                  "a model folder has the names of the state dict, unless rules give others") {
  write_dcp({1}, {{{0}, {1}, {4}}});
  notes("tensorctl convert d -o bare/",
        {"removed the prefix 'model.'", "no config.json", "--config-from"});
  write("d/config.json", "{}");
  output(
      "tensorctl convert d -o o/; tensorctl convert d --strip-prefix model.a. -o p/; tensorctl "
      "convert d --all-files -o q/");
  CHECK(output("ls -A o") == "config.json\nmodel.safetensors\n");
  CHECK(values("o p q") == R"(["a.w",[4]]["w",[4]]["model.a.w",[4]])");
}

TEST_CASE_FIXTURE(Ranks, "a gap, an overlap or a lost file is named") {
  const std::string convert = "tensorctl convert d -o o.npy";
  write_dcp({2, 2}, {{{0, 0}, {1, 2}, {1, 2}}, {{1, 0}, {1, 1}, {3}}});
  refuses(convert, {"'model.a.w'", "no rank has", "[1:2,1:2]"});
  write_dcp({3}, {{{0}, {2}, {1, 2}}, {{1}, {2}, {2, 3}}});
  refuses(convert, {"__0_0.distcp and d/__1_0.distcp overlap at [1:2]"});
  write_dcp({3}, {{{0}, {2}, {1, 2}}, {{2}, {2}, {3, 4}}});
  refuses(convert, {"__1_0.distcp has a piece of float32 [2] at [2]"});
  write_dcp({3}, {{{0}, {2}, {1, 2}}, {{2}, {1}, {3}}});
  output("truncate -s -1 d/__1_0.distcp");
  refuses(convert, {"d/__1_0.distcp", "truncated"});
  output("rm d/__1_0.distcp");
  refuses(convert, {"d/__1_0.distcp", "rank 1", "missing"});
  output("rm d/.metadata");
  refuses(convert, {"no .metadata", "hidden"});
}

TEST_CASE_FIXTURE(Ranks, "a checkpoint's metadata names no file outside its folder") {
  write_dcp({1}, {{{0}, {1}, {4}}});
  std::string metadata = read("d/.metadata");
  write("d/.metadata", metadata.replace(metadata.find("__0_0"), 5, "../ab"));
  refuses("tensorctl inspect d", {"../ab.distcp", "own folder"});
}

TEST_CASE_FIXTURE(Ranks, "an item of bare values is refused as the safetensors serialization") {
  write_dcp({2}, {{{0}, {2}, {1, 2}}});
  std::string metadata = read("d/.metadata");
  const std::string length = torch::number(std::ssize(read("d/__0_0.distcp")));
  write("d/.metadata", metadata.replace(metadata.find(length), length.size(), torch::number(8)));
  refuses("tensorctl inspect d", {"'model.a.w'", "serialization_format=SAFETENSORS"});
}

TEST_CASE_FIXTURE(Ranks, "strided shards are not joined in the order of their ranks") {
  const std::string placements =
      torch::instance("_StridedShard",
                      {{"dim", torch::number(0)}, {"split_factor", torch::number(2)}}) +
      torch::shard(0);
  write_dtensor(0, {0, 1, 2}, placements, {2, 2}, {0, 0});
  write_dtensor(1, {5, 6, 7}, placements, {2, 2}, {0, 1});
  write_dtensor(2, {3, 4}, placements, {2, 2}, {1, 0});
  write_dtensor(3, {8, 9}, placements, {2, 2}, {1, 1});
  CHECK(values("t --consolidate") == R"(["w",[0,1,2,3,4,5,6,7,8,9]])");
  refuses("tensorctl convert t -o o.npz", {"DTensor", "--consolidate"});
  output("rm t/rank2.pt");
  refuses("tensorctl convert t --consolidate -o o.npy", {"'w'", "[3:5]", "missing"});
}

TEST_CASE_FIXTURE(Ranks, "placements that cannot be joined are refused by name") {
  const std::string convert = "tensorctl convert t --consolidate -o o.npy";
  for (const std::string name : {"Partial", "RaggedShard"}) {
    write_dtensor(0, {1, 2}, torch::instance(name, {}), {2}, {0}, 2);
    refuses(convert, {"t/rank0.pt", "'w'", name});
  }
  write_dtensor(0, {1}, torch::shard(0), {2}, {0}, 3);
  refuses(convert, {"has [1] of it", "give it [2]"});
  write_dtensor(0, {1, 2}, torch::shard(0), {2}, {0}, 3);
  output("mv t/rank0.pt t/model_world_size_2_rank_0.pt");
  refuses(convert, {"model_world_size_2_rank_1.pt", "rank 1", "missing"});
}

TEST_CASE_FIXTURE(Ranks, "--consolidate leaves other inputs as they are") {
  for (const std::string name : {"a", "b"}) {
    torch::Archive archive;
    write(name == "a" ? "p/step1.pt" : "p/step2.pt",
          archive.file(torch::dict({{name, archive.vector({1})}})));
  }
  CHECK(values("p --consolidate") == R"(["a",[1]]["b",[1]])");
}

TEST_CASE_FIXTURE(Ranks, "ZeRO 1 and 2 cut whole groups") {
  write_zero(2, {{1, 2, 3, 4}, {5}});
  CHECK(values("z --consolidate") == R"(["frozen",[9]]["a",[1,2,3]]["b",[[4,5]]]["c",[1,2,3]])");
  refuses("tensorctl convert z -o o/", {"ZeRO", "--consolidate"});
  write_zero(2, {{1, 2, 3, 4, 5, 6}, {7, 8, 9}});
  refuses("tensorctl convert z --consolidate -o o/", {"param_shapes do not fit"});
  output("rm z/*/zero_pp*");
  write("z/global_step7/mp_rank_00_model_states.pt",
        torch::Archive().file(torch::dict(
            {{"ds_config",
              torch::dict({{"zero_optimization", torch::dict({{"stage", torch::number(2)}})}})}})));
  refuses("tensorctl convert z --consolidate -o o/", {"rank 0", "missing"});
  write("z/global_step7/mp_rank_01_model_states.pt", "");
  refuses("tensorctl convert z --consolidate -o o/", {"mp_rank_01", "tensor parallelism"});
}

TEST_CASE_FIXTURE(Ranks, "ZeRO 3 cuts each parameter") {
  write_zero(3, {{1, 2, 4}, {3, 0, 5}});
  CHECK(values("z/global_step7 --consolidate") == R"(["a",[1,2,3]]["b",[[4,5]]]["c",[1,2,3]])");
  CHECK(output("tensorctl convert z --consolidate --tied once --format raw -t '[ac]'") ==
        f32({1, 2, 3}));
  output("cp z/global_step7/zero_pp_rank_{0,1}_mp_rank_00_optim_states.pt");
  refuses("tensorctl convert z --consolidate -o o/", {"rank_1", "a copy of that rank"});
  output("rm z/*/zero_pp_rank_1*");
  CHECK(run("tensorctl check z").status == 1);
  refuses("tensorctl convert z --consolidate -o o/",
          {"zero_pp_rank_1_mp_rank_00_optim_states.pt", "rank 1", "missing"});
}

TEST_CASE_FIXTURE(Ranks, "ZeRO ranks may be alike if they hold different parameters") {
  write_zero(2, {{1, 2, 3}, {1, 2, 3}});
  refuses("tensorctl inspect z --consolidate", {"a copy of that rank"});
  write("z/global_step7/zero_pp_rank_1_mp_rank_00_optim_states.pt",
        torch::zero_partition(2, 2, {1, 2, 3}, "b"));
  CHECK(values("z --consolidate -t b") == R"(["b",[[1,2]]])");
}

TEST_CASE_FIXTURE(Ranks, "ZeRO's weights get their names in the state dict") {
  write_zero(2, {{1, 2, 3, 4}, {5}});
  torch::Archive archive;
  const std::string rounded = archive.vector({0, 0, 0});
  const std::string wrapped = "x._checkpoint_wrapped_module.a";
  write_zero_model(archive.file(torch::zero_model({{"x.a", rounded}}, wrapped, wrapped)));
  CHECK(values("z --consolidate") == R"(["x.a",[1,2,3]]["b",[[4,5]]]["c",[1,2,3]])");
  write_zero_model(archive.file(torch::zero_model({{"a", rounded}, {"again", rounded}})));
  CHECK(values("z --consolidate -t again") == R"(["again",[1,2,3]])");
  write_zero_model(archive.file(torch::zero_model({{"renamed", rounded}})));
  notes("tensorctl inspect z --consolidate", {"'a', which the model lacks", "'renamed'"});
}

TEST_CASE_FIXTURE(Ranks, "ZeRO 3 gives the trained weights when others were not saved") {
  write_zero(3, {{1, 2, 4}, {3, 0, 5}});
  torch::Archive archive;
  const auto empty = [&] { return archive.vector({}); };
  write_zero_model(archive.file(torch::zero_model({{"c", empty()}}, "a", "frozen")));
  CHECK(values("z --consolidate") == R"(["a",[1,2,3]]["b",[[4,5]]])");
  write_zero_model(archive.file(torch::zero_model({{"lost", empty()}})));
  refuses("tensorctl convert z --consolidate -o o/", {"'lost'", "no rank has", "--exclude"});
  CHECK(values("z --consolidate --exclude '[lc]*'") == R"(["a",[1,2,3]]["b",[[4,5]]])");
}

}  // namespace
}  // namespace tensorctl::test
