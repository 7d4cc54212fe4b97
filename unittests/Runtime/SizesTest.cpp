//===- SizesTest.cpp - Plans whose sizes are symbols ----------------------===//

#include "Accy-c/Runtime.h"
#include "Accy/Runtime/Executable.h"
#include "Accy/Runtime/SimulatedDriver.h"
#include "Fixtures.h"

#include <numeric>

using namespace accy::runtime;
using Kind = Expression::Kind;
using Integers = std::vector<int64_t>;

static Expression number(int64_t value) { return {Kind::Constant, value}; }
static Expression symbol(int64_t index) { return {Kind::Symbol, index}; }
static Expression apply(Kind kind, Expression left, Expression right) {
  return {kind, 0, {std::move(left), std::move(right)}};
}

/// Its PTX says what it does.
static Artifact readByHand() { return *readArtifact(ACCY_BY_HAND); }

static Result<Sizes> solve(const Plan &plan, int64_t x, int64_t y,
                           int64_t k = 0) {
  std::optional<ArgumentSize> given[] = {
      ArgumentSize{{&x, 1}}, ArgumentSize{{&y, 1}}, ArgumentSize{{}, k}};
  return SizeSolver(plan).solve(given);
}

static Integers toVector(std::span<const int64_t> values) {
  return {values.begin(), values.end()};
}

TEST(Expression, DividesDownAndNeverOverflows) {
  auto evaluate = [](Kind kind, int64_t left, int64_t right) {
    return apply(kind, symbol(0), number(right)).evaluate(1, {&left, 1});
  };
  EXPECT_EQ(evaluate(Kind::FloorDivide, -7, 2), -4);
  EXPECT_EQ(evaluate(Kind::FloorDivide, 7, -2), -4);
  EXPECT_EQ(evaluate(Kind::CeilDivide, -7, 2), -3);
  EXPECT_EQ(evaluate(Kind::CeilDivide, 7, 2), 4);
  EXPECT_EQ(evaluate(Kind::Modulo, -7, 4), 1);
  EXPECT_EQ(evaluate(Kind::Modulo, 7, -4), -1);
  EXPECT_EQ(evaluate(Kind::Modulo, 7, 0), std::nullopt);
  EXPECT_EQ(evaluate(Kind::FloorDivide, INT64_MIN, -1), std::nullopt);
  EXPECT_EQ(evaluate(Kind::Add, int64_t{1} << 62, int64_t{1} << 62),
            std::nullopt);
  EXPECT_EQ(symbol(0).evaluate(1), std::nullopt);
}

TEST(Sizes, APlanIsReadBackAndHasItsTypicalNumbers) {
  Plan plan = readByHand().plan;
  EXPECT_EQ(*parsePlan(printPlan(plan)), plan);
  Plan bare = plan;
  bare.arenaBytes = 0;
  bare.slots.clear();
  bare.arguments[1].shape.clear();
  bare.launches[1].grid = {};
  ASSERT_TRUE(succeeds(fillTypicalValues(bare)));
  EXPECT_EQ(bare, plan);
}

TEST(Sizes, FollowFromTheArguments) {
  Result<Sizes> sizes = solve(readByHand().plan, 5, 11, -9);
  ASSERT_TRUE(succeeds(sizes));
  EXPECT_EQ(toVector(sizes->getSymbols()), (Integers{5, 6, -9}));
  EXPECT_EQ(sizes->getResultType(1).str(), "tensor<11xi32>");
  EXPECT_EQ(sizes->getResultBytes(1), 44);
  EXPECT_EQ(sizes->getArgumentBytes(2), 0);
  EXPECT_EQ(sizes->getArenaBytes(), 20);
}

TEST(Sizes, AnErrorNamesTheArgument) {
  Plan plan = readByHand().plan;
  EXPECT_TRUE(failsWith(
      solve(plan, 101, 103),
      "dimension 0 of argument 0 ('x') is 101, past its bound of 100"));
  EXPECT_TRUE(failsWith(solve(plan, 1, 61),
                        "('y') is 61, so m is 60, past its bound of 50"));
  EXPECT_TRUE(failsWith(solve(plan, 4, 4),
                        "('y') is 4, so m is 0, under its lower bound"));
  EXPECT_TRUE(failsWith(solve(plan, 4, 7), "('y') is 7, not a multiple of 2"));
  EXPECT_TRUE(
      failsWith(solve(plan, 4, 6, INT64_MIN), "argument 2 ('k') is -9223"));
  EXPECT_TRUE(failsWith(solve(plan, 4, INT64_MIN), "('y')"));
  EXPECT_TRUE(failsWith(
      solve(plan, 100, 122),
      "n + m is at most 120, where dimension 0 of argument 0 ('x') is 100"));
  EXPECT_TRUE(failsWith(SizeSolver(plan).solve({}),
                        "shape of argument 0 ('x') is not given"));

  plan.arguments[1].sizes = {apply(Kind::Add, symbol(0), number(1))};
  EXPECT_TRUE(failsWith(verifyPlan(plan), "'m' cannot be solved"));
  plan.arguments[2].value = symbol(1);
  plan.symbols.pop_back();
  EXPECT_TRUE(failsWith(
      solve(plan, 4, 6, 2),
      "('y') is 6, but must be 5, where dimension 0 of argument 0 ('x') is 4"));
}

TEST(Sizes, SolveMultiplesAndProducts) {
  Plan plan = readByHand().plan;
  plan.arguments[1].sizes = {
      apply(Kind::Multiply, number(2),
            apply(Kind::FloorDivide, symbol(1), number(2)))};
  EXPECT_EQ(solve(plan, 3, 12)->getSymbols()[1], 12);
  EXPECT_TRUE(failsWith(solve(plan, 3, 13), "is 13, not a multiple of 2"));
  plan.arguments[1].sizes = {apply(Kind::Multiply, symbol(0), symbol(1))};
  EXPECT_EQ(solve(plan, 3, 12)->getSymbols()[1], 4);
  EXPECT_TRUE(succeeds(solve(plan, 0, 0)));
  EXPECT_TRUE(failsWith(solve(plan, 0, 2), "is 2, but must be 0"));
}

TEST(Sizes, AMalformedPlanIsRefused) {
  std::string text = printPlan(readByHand().plan);
  const std::string_view cases[][3] = {
      {R"("typical":8)", R"("typical":7)", "no multiple of 2"},
      {R"("divisor":2)", R"("divisor":0)", "limit"},
      {R"({"symbol":2})", R"({"symbol":3})", "symbol 3, which does not exist"},
      {R"({"symbol":2})", "5", "a lone symbol"},
      {R"([{"symbol":0}])", R"(["multiprocessors"])", "only a launch"},
      {R"([{"symbol":0}])", R"([{"symbol":0},1])", "has 2 at launch"},
      {R"({"argument":1})", R"({"argument":2})", "a scalar and has no buffer"},
      {R"({"multiply":[4,)", R"({"multiply":[3,)", "outside the arena"},
      {R"(},32]})", R"(},0]})", "the grid of kernel 'shift'"},
  };
  for (const auto &[from, to, message] : cases)
    EXPECT_TRUE(failsWith(
        parsePlan(std::string(text).replace(text.find(from), from.size(), to)),
        message));
}

static void replace(std::string &text, std::string_view from,
                    std::string_view to) {
  text.replace(text.find(from), from.size(), to);
}

namespace {
/// Runs on a simulator that notes its launches and its tensor maps.
class SizedRun : public testing::Test {
protected:
  SizedRun() {
    launches.clear();
    maps.clear();
    driver.cuLaunchKernel = [](CUfunction function, unsigned x, auto... rest) {
      launches += std::to_string(x) + " ";
      return getSimulatedDriver().cuLaunchKernel(function, x, rest...);
    };
    driver.launchWithAttributes = [](const CUlaunchConfig *config,
                                     auto... rest) {
      launches += std::to_string(config->gridDimX) + "d ";
      return getSimulatedDriver().launchWithAttributes(config, rest...);
    };
    driver.cuTensorMapEncodeTiled =
        [](CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
           void *address, const cuuint64_t *sizes, auto... rest) {
          maps.push_back(sizes[0]);
          return getSimulatedDriver().cuTensorMapEncodeTiled(
              map, type, rank, address, sizes, rest...);
        };
    device = *Device::openFor(driver, "sm_90a");
    pool = std::move(*device->allocate(4096));
    arguments = {pool.get(), pool.get(), 0};
    results = {pool.get() + 1024, pool.get() + 2048};
  }

  Bindings bind(const Sizes *sizes) const {
    return {arguments, results, pool.get() + 3072, sizes};
  }
  Status launch(const Executable &executable, int64_t n) {
    launches.clear();
    Result<Sizes> sizes = solve(artifact.plan, n, n + 2, -7);
    ACCY_TRY(sizes);
    ACCY_TRY(executable.launch(bind(&*sizes), nullptr));
    return device->call("wait", driver.cuStreamSynchronize, nullptr);
  }
  /// The arguments are all 0.
  void clear() {
    ASSERT_TRUE(succeeds(device->call("clear", driver.cuMemsetD32Async,
                                      pool.get(), 0, 1024, nullptr)));
  }
  int64_t sumFirstResult() {
    std::array<int32_t, 256> values = {};
    EXPECT_TRUE(
        succeeds(device->call("copy", driver.cuMemcpyDtoHAsync, values.data(),
                              results[0], sizeof values, nullptr)));
    EXPECT_TRUE(
        succeeds(device->call("wait", driver.cuStreamSynchronize, nullptr)));
    return std::reduce(values.begin(), values.end());
  }

  /// The grid of each, and a "d" if it is dependent.
  static inline std::string launches;
  /// The innermost size of each.
  static inline std::vector<uint64_t> maps;
  Driver driver = getSimulatedDriver();
  Artifact artifact = readByHand();
  std::shared_ptr<Device> device;
  Owned<CUdeviceptr> pool;
  std::vector<CUdeviceptr> arguments, results;
};
} // namespace

TEST_F(SizedRun, ChoosesVariantsAndTheFirstLaunchIsNeverDependent) {
  replace(artifact.ptx, "7.1\n.target sm_80", "7.8\n.target sm_90");
  replace(artifact.ptx, "@%past", "griddepcontrol.wait; @%past");
  for (Launch &each : artifact.plan.launches)
    each.isDependent = true;
  Executable executable = std::move(*Executable::load(device, artifact));
  for (auto [n, expected] : {std::pair(0, "1 "), std::pair(4, "1 1d 1d "),
                             std::pair(65, "3 3d 1d ")}) {
    clear();
    ASSERT_TRUE(succeeds(launch(executable, n)));
    EXPECT_EQ(launches, expected);
    EXPECT_EQ(sumFirstResult(), -6 * n);
  }
}

TEST_F(SizedRun, ChecksEachCallBeforeItsFirstLaunch) {
  // Each is right at the typical size.
  Artifact spills = artifact, wide = artifact, other = artifact;
  spills.plan.arenaBytesAtLaunch = number(160);
  wide.plan.launches[3].gridAtLaunch = {
      number(1), apply(Kind::Multiply, symbol(0), number(1000)), number(1)};
  other.plan.symbols[0].bound = 99;
  Executable executable = std::move(*Executable::load(device, artifact));
  EXPECT_TRUE(
      failsWith(executable.launch(bind(nullptr), nullptr), "dynamic sizes"));
  EXPECT_TRUE(failsWith(launch(*Executable::load(device, other), 5),
                        "of another program"));
  EXPECT_TRUE(failsWith(launch(*Executable::load(device, wide), 66),
                        "limit of 1 to 65535, where n is 66"));
  EXPECT_EQ(launches, "");
  artifact = spills;
  EXPECT_TRUE(failsWith(launch(*Executable::load(device, spills), 41),
                        "slot 0 ends at byte 164, outside the arena"));
  EXPECT_EQ(launches, "");
}

TEST_F(SizedRun, ASkippedLaunchNeedNotBeValid) {
  artifact.plan.launches[1].scalars[1] =
      apply(Kind::Modulo, number(1), symbol(0));
  EXPECT_TRUE(succeeds(launch(*Executable::load(device, artifact), 0)));
  artifact.plan.launches[3].scalars[1] = artifact.plan.launches[1].scalars[1];
  EXPECT_TRUE(failsWith(launch(*Executable::load(device, artifact), 0),
                        "launch 3 has a condition or a scalar with no value"));
}

TEST_F(SizedRun, ACountWithNoValueIsRefusedBeforeAnyLaunch) {
  Step first{Step::Kind::Launch, 3}, loop{Step::Kind::Repeat, 0, {}, {{first}}};
  loop.numberAtLaunch = apply(Kind::FloorDivide, number(6), symbol(0));
  artifact.plan.steps = {first, loop};
  ASSERT_TRUE(succeeds(fillTypicalValues(artifact.plan)));
  EXPECT_EQ(*parsePlan(printPlan(artifact.plan)), artifact.plan);
  clear();
  EXPECT_TRUE(failsWith(launch(*Executable::load(device, artifact), 0),
                        "a loop has a count with no value"));
  EXPECT_EQ(launches, "");

  artifact.plan.steps[1].numberAtLaunch = symbol(7);
  EXPECT_TRUE(failsWith(verifyPlan(artifact.plan), "uses symbol 7"));
}

TEST_F(SizedRun, EncodesAMapAgainWhenItsSizesChange) {
  replace(artifact.ptx, "amount)", "amount, .param .align 64 .b8 map[128])");
  artifact.plan.launches.erase(artifact.plan.launches.begin(),
                               artifact.plan.launches.end() - 1);
  TensorMap &map = artifact.plan.launches[0].tensorMaps.emplace_back();
  map = {.elementBytes = 4,
         .box = {4},
         .sizesAtLaunch = {apply(Kind::Max, number(-1),
                                 apply(Kind::Add, symbol(0), number(-3)))}};
  ASSERT_TRUE(succeeds(fillTypicalValues(artifact.plan)));
  EXPECT_EQ(*parsePlan(printPlan(artifact.plan)), artifact.plan);
  clear();
  Executable executable = std::move(*Executable::load(device, artifact));
  for (int64_t n : {10, 10, 20, 2, 0})
    ASSERT_TRUE(succeeds(launch(executable, n)));
  EXPECT_EQ(maps, (std::vector<uint64_t>{7, 17, 1}));

  map.sizesAtLaunch = {number(40)};
  EXPECT_TRUE(failsWith(launch(*Executable::load(device, artifact), 39),
                        "reaches outside its buffer of 156 bytes"));
}

TEST_F(SizedRun, AGraphKeepsItsSizes) {
  Executable executable = std::move(*Executable::load(device, artifact));
  Sizes sizes = *solve(artifact.plan, 33, 35, 1),
        others = *solve(artifact.plan, 3, 5, 1);
  std::swap(results[0], results[1]);
  Result<Graph> graph = executable.capture(bind(&sizes));
  ASSERT_TRUE(succeeds(graph));
  std::swap(results[0], results[1]);
  EXPECT_TRUE(
      failsWith(executable.rebind(*graph, bind(&others)), "other sizes"));
  ASSERT_TRUE(succeeds(executable.rebind(*graph, bind(&sizes))));
  clear();
  ASSERT_TRUE(succeeds(graph->launch(nullptr)));
  EXPECT_EQ(sumFirstResult(), 2 * 33);
}

static std::string takeMessage(AccyError *error) {
  std::string message = error ? accyErrorGetMessage(error) : "";
  accyErrorDestroy(error);
  return message;
}

TEST(Sizes, FromC) {
  AccyArtifact *artifact = nullptr;
  ASSERT_EQ(takeMessage(accyArtifactRead(ACCY_BY_HAND, &artifact)), "");
  EXPECT_TRUE(accyArtifactIsSymbolic(artifact));
  EXPECT_EQ(accyArtifactGetArenaBytes(artifact), -1);
  EXPECT_EQ(accyArtifactGetResultBytes(artifact, 0), -1);
  int64_t x = 3, y = 7;
  AccyArgumentSize given[] = {
      {0, {&x, 1}}, {1, {&y, 1}}, {2, {}, 10}, {0, {&x, 1}}};
  AccySizes *sizes = nullptr;
  EXPECT_EQ(takeMessage(accySizesCreate(artifact, given, 2, &sizes)),
            "the value of argument 2 ('k') is not given");
  EXPECT_NE(takeMessage(accySizesCreate(artifact, given, 4, &sizes)), "");
  ASSERT_EQ(takeMessage(accySizesCreate(artifact, given, 3, &sizes)), "");
  AccyShape shape = accySizesGetResultShape(sizes, 1);
  EXPECT_EQ(toVector({shape.sizes, shape.rank}), Integers{7});
  EXPECT_EQ(accySizesGetArgumentBytes(sizes, 1), 28);
  EXPECT_EQ(accySizesGetResultBytes(sizes, 0), 12);
  EXPECT_EQ(accySizesGetResultBytes(sizes, 2), -1);
  EXPECT_EQ(accySizesGetArenaBytes(sizes), 12);

  AccyDevice *device = nullptr;
  AccyExecutable *executable = nullptr;
  AccyGraph *graph = nullptr;
  AccyAddress pool = 0;
  ASSERT_EQ(
      takeMessage(accyDeviceOpenFor(AccyDriverSimulator, "sm_80", &device)),
      "");
  ASSERT_EQ(takeMessage(accyExecutableLoad(device, artifact, &executable)), "");
  ASSERT_EQ(takeMessage(accyDeviceAllocate(device, 1024, &pool)), "");
  accyArtifactDestroy(artifact);
  std::array<int32_t, 8> values = {1, 2, 3, 4, 5, 6, 7};
  AccyAddress arguments[] = {pool, pool, 0},
              results[] = {pool + 64, pool + 128};
  AccyBindings bindings = {arguments, 3, results, 2, pool + 256};
  EXPECT_NE(takeMessage(accyExecutableLaunch(executable, bindings, nullptr))
                .find("accySizesCreate"),
            std::string::npos);
  EXPECT_EQ(takeMessage(accyDeviceCopyFromHost(device, pool, values.data(), 28,
                                               nullptr)),
            "");
  EXPECT_EQ(
      takeMessage(accyExecutableLaunchAt(executable, sizes, bindings, nullptr)),
      "");
  // The graph goes on from that result.
  std::swap(arguments[0], results[0]);
  arguments[1] = results[1];
  results[1] = pool + 192;
  ASSERT_EQ(
      takeMessage(accyGraphCaptureAt(executable, sizes, bindings, &graph)), "");
  accySizesDestroy(sizes);
  EXPECT_EQ(takeMessage(accyGraphLaunch(graph, nullptr)), "");
  EXPECT_EQ(takeMessage(
                accyDeviceCopyToHost(device, values.data(), pool, 16, nullptr)),
            "");
  EXPECT_EQ(takeMessage(accyDeviceSynchronize(device, nullptr)), "");
  EXPECT_EQ(values, (std::array<int32_t, 8>{23, 24, 25, 4, 5, 6, 7}));
  accyGraphDestroy(graph);
  EXPECT_EQ(takeMessage(accyDeviceFree(device, pool)), "");
  accyExecutableDestroy(executable);
  accyDeviceDestroy(device);
}
