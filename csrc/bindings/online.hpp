// The parts of the extension module behind the agents. Each is bound in the file of its name.
#pragma once

#include <pybind11/pybind11.h>

namespace lmcts::online {

void bind_dense(pybind11::module_& module);
void bind_features(pybind11::module_& module);
void bind_policy(pybind11::module_& module);
void bind_ranker(pybind11::module_& module);
void bind_rewards(pybind11::module_& module);
void bind_sparse(pybind11::module_& module);

}  // namespace lmcts::online
