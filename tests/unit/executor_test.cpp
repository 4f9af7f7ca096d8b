#include "pipeline/executor.h"

#include <atomic>
#include <numeric>
#include <set>
#include <thread>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

TEST_CASE("commits come in order, and few tasks are in flight") {
  for (const int threads : {1, 2, 7}) {
    std::vector<int64_t> order;
    std::set<Workspace*> workspaces;
    run_indexed({.threads = threads}, 2000, [&](int64_t index, Workspace& workspace) -> Commit {
      const MutableBytes memory = workspace.take(8);
      store(memory.data(), index);
      if (index % 3 == 0) std::this_thread::yield();
      return [&, memory] {
        order.push_back(load<int64_t>(memory.data()));
        workspaces.insert(&workspace);
      };
    });
    std::vector<int64_t> expected(2000);
    std::iota(expected.begin(), expected.end(), 0);
    CHECK(order == expected);
    CHECK(std::ssize(workspaces) <= 2 * threads);
  }
}

TEST_CASE("the earliest task's error wins, though a later one fails first") {
  std::atomic<bool> later_failed = false;
  int64_t committed = 0;
  const auto work = [&](int64_t index, Workspace&) -> Commit {
    if (index == 5) later_failed.wait(false);
    if (index == 6) {
      later_failed = true;
      later_failed.notify_all();
    }
    if (index >= 5) throw Error(ErrorKind::kBadInput, std::to_string(index));
    return [&] { ++committed; };
  };
  CHECK(error_of([&] { run_indexed({.threads = 2}, 100, work); }) == "5");
  CHECK(committed == 5);
}

TEST_CASE("an error in a commit stops later commits") {
  int64_t committed = 0;
  const auto work = [&](int64_t index, Workspace&) -> Commit {
    return [&, index] {
      if (index == 3) throw Error(ErrorKind::kIo, "full");
      ++committed;
    };
  };
  CHECK(error_of([&] { run_indexed({.threads = 4}, 100, work); }) == "full");
  CHECK(committed == 3);
}

TEST_CASE("progress rises to the total, and cancelling leaves no file") {
  const Sandbox box;
  const Bundle bundle{{tensor_of("u8", {1 << 23}, std::string(1 << 23, 'x'), "a"),
                       tensor_of("u8", {0}, "", "b"), tensor_of("u8", {3}, "abc", "c")}};
  std::vector<int64_t> done;
  save(box.path("a.tensor"), bundle, {}, {.on_progress = [&](int64_t bytes, int64_t total) {
         CHECK(total == (1 << 23) + 3);
         done.push_back(bytes);
       }});
  CHECK(done.size() > 3);
  CHECK(std::is_sorted(done.begin(), done.end()));
  CHECK(done.back() == (1 << 23) + 3);

  std::atomic<bool> cancel = false;
  const Context context{
      .threads = 2, .on_progress = [&](int64_t, int64_t) { cancel = true; }, .cancel = &cancel};
  check_contains(error_of([&] { save(box.path("b.tensor"), bundle, {}, context); }), {"cancelled"});
  CHECK(box.files() == "a.tensor");
}

TEST_CASE("a file that changes after it was opened is not read") {
  const Sandbox box;
  const Bundle bundle = load(box.write("x.npy", npy_file("|u1", "(2,)", "ab")));
  box.write("x.npy", npy_file("|u1", "(3,)", "xyz"));
  check_contains(error_of([&] { data_of(bundle.tensors[0]); }), {"x.npy", "changed"});
}

TEST_CASE("a pipe's payloads can be read in any order, but only once") {
  const std::string big = Random(1).bytes(20 << 20);
  const Pipe pipe(safetensors_file(
      {{"a", "U8", "[20971520]", big}, {"b", "U8", "[1]", "b"}, {"c", "U8", "[1]", "c"}}));
  Input input(pipe.path());
  const Bundle bundle = input.next_part().value();
  CHECK(data_of(bundle.tensors[2]) == "c");
  CHECK(data_of(bundle.tensors[0]) == big);
  CHECK(data_of(bundle.tensors[1]) == "b");
  check_contains(error_of([&] { data_of(bundle.tensors[2]); }), {"cannot be read twice"});
  CHECK_FALSE(input.next_part().has_value());
}

}  // namespace
}  // namespace tensorctl::test
