//===- Steps.cpp - The loops and branches of a plan -----------------------===//

#include "Accy/Runtime/Plan.h"

#include <algorithm>

using namespace accy::runtime;

static bool readsData(const Steps &steps) {
  return std::ranges::any_of(steps, [](const Step &step) {
    return step.kind == Step::Kind::While || step.kind == Step::Kind::Case ||
           std::ranges::any_of(step.blocks, readsData);
  });
}

bool Plan::isSteered() const { return readsData(steps); }

static int64_t countTrips(const Step &repeat,
                          std::span<const int64_t> symbols) {
  if (repeat.blocks[0].empty())
    return 0;
  return repeat.numberAtLaunch
             ? repeat.numberAtLaunch->evaluate(0, symbols).value_or(0)
             : repeat.number;
}

static Status follow(const Steps &steps, const PlanVisitor &visitor);

static Status follow(const Step &step, const PlanVisitor &visitor) {
  int32_t value = 0;
  switch (step.kind) {
  case Step::Kind::Launch:
    return visitor.launch(step.number);
  case Step::Kind::Repeat:
    for (int64_t trips = countTrips(step, visitor.symbols); trips > 0; --trips)
      ACCY_TRY(follow(step.blocks[0], visitor));
    return {};
  case Step::Kind::While:
    while (true) {
      ACCY_TRY(follow(step.blocks[0], visitor));
      uint8_t goesOn = 0;
      ACCY_TRY(visitor.read(step.buffer, &goesOn, sizeof(goesOn)));
      if (!goesOn)
        return {};
      ACCY_TRY(follow(step.blocks[1], visitor));
    }
  case Step::Kind::Case:
    ACCY_TRY(visitor.read(step.buffer, &value, sizeof(value)));
    return follow(step.blocks[std::min<size_t>(static_cast<uint32_t>(value),
                                               step.blocks.size() - 1)],
                  visitor);
  }
  return {};
}

static Status follow(const Steps &steps, const PlanVisitor &visitor) {
  for (const Step &step : steps)
    ACCY_TRY(follow(step, visitor));
  return {};
}

Status Plan::follow(const PlanVisitor &visitor) const {
  if (!steps.empty())
    return ::follow(steps, visitor);
  for (size_t i = 0; i < launches.size(); ++i)
    ACCY_TRY(visitor.launch(i));
  return {};
}
