#include "ort/status.h"

#include <gtest/gtest.h>

#include <new>

#include "headrace/error_code.h"

namespace headrace::ort {
namespace {

TEST(Status, FollowsTheClassOfAnError) {
  EXPECT_EQ(status_of(NoSuchFile("")), StatusCode::no_such_file);
  EXPECT_EQ(status_of(NotOnnx("")), StatusCode::invalid_protobuf);
  EXPECT_EQ(status_of(InvalidNode("")), StatusCode::invalid_graph);
  EXPECT_EQ(status_of(ModelError("")), StatusCode::fail);
  EXPECT_EQ(status_of(UnsupportedError("")), StatusCode::not_implemented);
  EXPECT_EQ(status_of(InputError("")), StatusCode::invalid_argument);
  EXPECT_EQ(status_of(Cancelled("")), StatusCode::fail);
  EXPECT_EQ(status_of(std::bad_alloc()), StatusCode::fail);
  EXPECT_EQ(status_of(StatusError(StatusCode::invalid_graph, "")), StatusCode::invalid_graph);
}

TEST(Status, OfAFailedNodeFollowsItsOperator) {
  EXPECT_EQ(status_of(NodeFailure("", "Gather")), StatusCode::invalid_argument);
  EXPECT_EQ(status_of(NodeFailure("", "Reshape")), StatusCode::fail);
}

TEST(Status, OfAMissingOperatorFollowsItsDomain) {
  const auto status_without = [](const std::string& name) {
    return status_of(MissingOperators("", {{"Det at opset 3", 1}, {name, 1}}));
  };

  EXPECT_EQ(status_without("Mystery"), StatusCode::not_implemented);
  EXPECT_EQ(status_without("com.microsoft.Inverse"), StatusCode::not_implemented);
  EXPECT_EQ(status_without("ai.onnx.contrib.BertTokenizer"), StatusCode::fail);
}

}  // namespace
}  // namespace headrace::ort
