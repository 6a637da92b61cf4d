#pragma once

#include <stdexcept>

namespace headrace {

/// The base of every error that Headrace reports. A model stays usable after any of them.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model cannot be read, is not ONNX, or contradicts itself.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// The model is valid, but needs an operator, type or feature that Headrace lacks.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// An argument of the call does not fit the model.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The system has refused memory, or the model's `memory_limit` has.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A wait gave up. The work goes on.
class Timeout : public Error {
 public:
  using Error::Error;
};

/// The work was stopped.
class Cancelled : public Error {
 public:
  using Error::Error;
};

/// The work was stopped by its own timeout.
class DeadlineExceeded : public Cancelled {
 public:
  using Cancelled::Cancelled;
};

}  // namespace headrace
