#pragma once

#include "c_api/slots.h"
#include "ort/session.h"

struct OrtSession : headrace::ort::Session {
  explicit OrtSession(headrace::ort::Session session) : Session(std::move(session)) {}
};
