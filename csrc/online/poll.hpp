// How long work lets its caller stop it.
#pragma once

#include <functional>

namespace lmcts::online {

// Called between bounded pieces of long work. It may throw to stop that work.
using Poll = std::function<void()>;
inline const Poll kNoPoll = [] {};

}  // namespace lmcts::online
