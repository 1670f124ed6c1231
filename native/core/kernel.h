// All that a kernel's file needs. Every kernel parses it, so it must stay light.
#pragma once

#include "core/context.h"
#include "core/convert.h"
#include "core/error.h"
#include "core/registry.h"
