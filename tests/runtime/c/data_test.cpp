// What the C API gives as data: errors, managed results, costs, and the state of pools and caches.

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "tensorc/caches.h"
#include "tensorc/managed.h"
#include "tests/runtime/c/handles.hpp"

namespace tensorc::test {
namespace {

static_assert(offsetof(DLManagedTensorVersioned, deleter) == 16 && offsetof(DLManagedTensorVersioned, dl_tensor) == 32);

template <typename Info>
Info filled_by(tensorc_status (*get)(Info*)) {
  Info info{};
  info.size = sizeof info;
  REQUIRE(get(&info) == TENSORC_OK);
  return info;
}

tensorc_pool_info cpu_pool() {
  return filled_by(+[](tensorc_pool_info* info) { return tensorc_get_pool_info(cpu, info); });
}

tensorc_tensors* results_for(const char* text, Shape shape) {
  const Tensor counted = counting(shape, Device::cpu());
  const DLTensor input = dl_tensor(counted.data(), shape);
  tensorc_tensors* results = nullptr;
  REQUIRE(tensorc_call(compiled(text).get(), &input, 1, nullptr, &results) == TENSORC_OK);
  return results;
}

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("C: an error has its position as data, whether parsing or tracing finds it") {
    const auto position = [] {
      const tensorc_error& error = *tensorc_last_error_info();
      return Shape{error.line, error.column, error.length};
    };
    tensorc_function* function = nullptr;
    CHECK(tensorc_compile("\xEF\xBB\xBFx = A\r\n\"é\", trill(x)", 0, &function) == TENSORC_INVALID);
    CHECK(position() == Shape{2, 6, 5});
    const tensorc_error& error = *tensorc_last_error_info();
    CHECK(error.status == TENSORC_INVALID);
    CHECK(error.message == tensorc_last_error());
    CHECK(std::string(error.message).starts_with(std::string("line 2, column 6: ") + error.cause + "\n"));

    Shape shape{2, 3};
    const DLTensor input = dl_tensor(nullptr, shape);
    tensorc_tensors* outputs = nullptr;
    check_invalid(tensorc_describe_outputs(compiled("1 + A @ A").get(), &input, 1, &outputs), "inner extents");
    CHECK(position() == Shape{1, 7, 1});

    check_invalid(tensorc_compile(nullptr, 0, &function), "is null");
    CHECK(position() == Shape{0, 0, 0});
    CHECK(std::string(tensorc_last_error_info()->cause) == "`text` is null");
    std::thread([] {
      CHECK(tensorc_last_error_info()->status == TENSORC_OK);
      CHECK(std::string(tensorc_last_error_info()->cause).empty());
    }).join();
  }

  TEST_CASE("C: a managed result outlives its call's handle, and its deleter gives the memory back") {
    tensorc_tensors* const results = results_for("sum(A), A.T", {200, 300});
    DLManagedTensorVersioned* managed = nullptr;
    check_invalid(tensorc_tensors_share(results, 2, &managed), "there is no result 2");
    REQUIRE(tensorc_tensors_share(results, 1, &managed) == TENSORC_OK);
    const DLTensor& shared = managed->dl_tensor;
    CHECK(shared.data == tensorc_tensors_array(results)[1].data);
    tensorc_tensors_free(results);
    REQUIRE(tensorc_release_pool(cpu) == TENSORC_OK);

    CHECK(managed->version.major == 1);
    CHECK(managed->flags == 0);
    CHECK(Shape{shared.shape[0], shared.shape[1], shared.strides[0], shared.strides[1]} == Shape{300, 200, 200, 1});
    CHECK(static_cast<const float*>(shared.data)[1] == 301);
    CHECK(cpu_pool().held_bytes == 0);
    std::thread(managed->deleter, managed).join();
    CHECK(cpu_pool().held_bytes >= sizeof(float) * 200 * 300);

    Shape shape{2};
    const DLTensor input = dl_tensor(nullptr, shape);
    tensorc_tensors* described = nullptr;
    REQUIRE(tensorc_describe_outputs(compiled("-A").get(), &input, 1, &described) == TENSORC_OK);
    check_invalid(tensorc_tensors_share(described, 0, &managed), "no data");
    CHECK(managed == nullptr);
    tensorc_tensors_free(described);
  }

  TEST_CASE("C: costs are those of the plan") {
    const char* const text = "solve(posdef(A), exp(tril(A) @ A))";
    Shape shape{512, 512};
    const DLTensor input = dl_tensor(nullptr, shape);
    const tensorc_costs* costs = nullptr;
    for (const char* target : {static_cast<const char*>(nullptr), "sm_90"}) {
      const PlanInfo plan =
          compile(text).plan({{DType::f32, shape, {}, Allocator::alignment}}, target ? target : "cpu");
      REQUIRE(tensorc_explain(compiled(text).get(), &input, 1, target, &costs) == TENSORC_OK);
      CHECK(std::tuple(costs->flops, costs->bytes, costs->dense_flops, costs->workspace_bytes) ==
            std::tuple(plan.flops, plan.bytes, plan.dense_flops, plan.workspace_bytes));
      CHECK(costs->identity_count > 0);
      CHECK(std::vector<std::string>(costs->identities, costs->identities + costs->identity_count) == plan.identities);
      REQUIRE(costs->step_count == plan.steps.size());
      for (size_t n = 0; n < costs->step_count; ++n) {
        const auto& [kind, name, reason, flops, bytes] = plan.steps[n];
        const tensorc_step_cost& step = *costs->steps[n];
        CHECK(std::tuple(step.kind, step.name, step.reason, step.flops, step.bytes) ==
              std::tuple(static_cast<int>(kind), name, reason, flops, bytes));
      }
      tensorc_costs_free(costs);
    }
    check_invalid(tensorc_explain(compiled(text).get(), &input, 1, "abacus", &costs), "unknown target");
  }

  TEST_CASE("C: a pool follows its limit, and a struct is filled only as far as its size") {
    const size_t limit = cpu_pool().limit_bytes;
    REQUIRE(tensorc_set_pool_limit(cpu, 0) == TENSORC_OK);
    tensorc_tensors_free(results_for("-A", {200, 300}));
    CHECK(cpu_pool().held_bytes + cpu_pool().limit_bytes == 0);
    REQUIRE(tensorc_set_pool_limit(cpu, limit) == TENSORC_OK);

    tensorc_pool_info older{offsetof(tensorc_pool_info, limit_bytes), 7, 7};
    CHECK(tensorc_get_pool_info(cpu, &older) == TENSORC_OK);
    CHECK(older.held_bytes == 0);
    CHECK(older.limit_bytes == 7);
    older.size = 0;
    check_invalid(tensorc_get_pool_info(cpu, &older), "sizeof");
  }

  TEST_CASE("C: the caches can be moved, read and cleared") {
    const tensorc_disk_cache_info original = filled_by(tensorc_get_disk_cache_info);
    std::string folder = std::filesystem::temp_directory_path() / "tensorc caches XXXXXX";
    REQUIRE(mkdtemp(folder.data()) != nullptr);
    REQUIRE(tensorc_set_disk_cache(folder.c_str(), 0) == TENSORC_OK);
    REQUIRE(tensorc_set_disk_cache(nullptr, 1 << 20) == TENSORC_OK);
    check_invalid(tensorc_set_disk_cache("", -1), "negative");
    const auto compilations_after_clearing = [] {
      REQUIRE(tensorc_clear_cache() == TENSORC_OK);
      const tensorc_cache_info before = filled_by(tensorc_get_cache_info);
      CHECK(before.kernels == 0);
      tensorc_tensors_free(results_for("-A", {5}));
      return filled_by(tensorc_get_cache_info).compilations - before.compilations;
    };

    CHECK(compilations_after_clearing() == 1);
    const tensorc_disk_cache_info disk = filled_by(tensorc_get_disk_cache_info);
    CHECK(std::tuple(disk.folder, disk.entries, disk.limit_bytes) == std::tuple(folder, 1, 1 << 20));
    CHECK(compilations_after_clearing() == 0);
    REQUIRE(tensorc_clear_disk_cache() == TENSORC_OK);
    REQUIRE(tensorc_set_disk_cache("", 0) == TENSORC_OK);
    CHECK(compilations_after_clearing() == 1);
    CHECK(std::filesystem::is_empty(folder));

    std::filesystem::remove_all(folder);
    REQUIRE(tensorc_set_disk_cache(original.folder, original.limit_bytes) == TENSORC_OK);
  }
}

}  // namespace tensorc::test
