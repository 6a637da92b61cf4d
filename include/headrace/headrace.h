#pragma once

// The whole public API.

#include "headrace/as_strided.h"
#include "headrace/data_type.h"
#include "headrace/error.h"
#include "headrace/extension.h"
#include "headrace/graph_builder.h"
#include "headrace/mock.h"
#include "headrace/model.h"
#include "headrace/observer.h"
#include "headrace/profile.h"
#include "headrace/session.h"
#include "headrace/shape.h"
#include "headrace/stream.h"
#include "headrace/tensor.h"
#include "headrace/value_info.h"
