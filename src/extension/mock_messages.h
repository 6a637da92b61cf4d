#pragma once

#include "headrace/mock.h"

namespace headrace {

/// The warning that loading a model with these stand-ins gives.
std::string warn_of_stand_ins(const std::vector<MockedNode>& mocked);

/// An error may come long after the stand-in whose guessed shape has caused it. This adds a hint to
/// its message, if there is such a stand-in.
void mention_guesses(Error& error, const std::vector<MockedNode>& mocked);

}  // namespace headrace
