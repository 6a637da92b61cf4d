// A Neg that forgets the sign of numbers above 100, for `--compare` to find.

#include <algorithm>

#include "headrace/extension.h"

namespace {

using namespace headrace::extension;

void negate(const Launch& launch) {
  std::ranges::transform(launch.input(0).values<const float>(),
                         launch.output(0).values<float>().begin(),
                         [](float x) { return x > 100 ? x : -x; });
}

}  // namespace

HEADRACE_PLUGIN(registry) {
  registry.add_operator({.domain = "", .type = "Neg", .converter = one_kernel({"neg", negate})});
}
