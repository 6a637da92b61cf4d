#include "ort/config_entries.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "ort/status.h"

namespace headrace::ort {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

LoadOptions applied(const ConfigEntries& entries) {
  LoadOptions options;
  apply_entries(with_process_defaults(entries), options);
  return options;
}

TEST(ConfigEntries, ReachTheLoadsOptions) {
  const LoadOptions options =
      applied({{"headrace.precision", "int8"},
               {"headrace.skip_padding", "1"},
               {"headrace.plugins", "/a.so::b.so"},
               {"headrace.seed", "12"},
               {"session.disable_quant_qdq", "1"},
               {"session.model_external_initializers_file_folder_path", "data"}});

  EXPECT_EQ(options.precision, "int8");
  EXPECT_TRUE(options.skip_padding);
  EXPECT_EQ(options.seed, 12U);
  EXPECT_FALSE(options.optimize);
  EXPECT_EQ(options.external_data_folder, std::filesystem::current_path() / "data");

  ASSERT_EQ(options.plugins.size(), 2U);
  EXPECT_EQ(std::get<0>(options.plugins[1]), std::filesystem::current_path() / "b.so");
}

TEST(ConfigEntries, ComeBeforeTheEnvironment) {
  setenv("HEADRACE_PRECISION", "bf16", 1);
  const ConfigEntries inherited = with_process_defaults({});
  const LoadOptions chosen = applied({{"headrace.precision", "int8"}});
  unsetenv("HEADRACE_PRECISION");

  EXPECT_EQ(chosen.precision, "int8");
  EXPECT_EQ(applied(inherited).precision, "bf16");
  EXPECT_EQ(applied({}).precision, "fp32");
}

TEST(ConfigEntries, ComeBeforeSetSeed) {
  set_seed(7);
  EXPECT_EQ(applied({}).seed, 7U);
  EXPECT_EQ(applied({{"headrace.seed", "8"}}).seed, 8U);
}

TEST(ConfigEntries, ThatOnlyTuneAreAccepted) {
  EXPECT_TRUE(applied({{"session.intra_op.allow_spinning", "0"},
                       {"session.disable_quant_qdq", "0"},
                       {"session.set_denormal_as_zero", "0"},
                       {"ep.cuda.anything", "1"}})
                  .optimize);
}

TEST(ConfigEntries, AreRefusedByName) {
  const ConfigEntries refused = {{"session.set_denormal_as_zero", "1"},
                                 {"session.enable_quant_qdq_cleanup", "1"},
                                 {"headrace.precison", "int8"},
                                 {"headrace.seed", "1.5"},
                                 {"headrace.skip_padding", "yes"}};

  for (const auto& entry : refused) {
    EXPECT_THAT([&] { applied({entry}); }, ThrowsMessage<StatusError>(HasSubstr(entry.first)));
  }
}

}  // namespace
}  // namespace headrace::ort
