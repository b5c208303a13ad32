// lmcts_native._online: the models of every agent. Their Python sides let one thread in at a time.
#include "bindings/online.hpp"

#include "bindings/divergence.hpp"

PYBIND11_MODULE(LMCTS_MODULE, module) {
  using namespace lmcts::online;
  lmcts::translate_divergence();
  bind_dense(module);
  bind_policy(module);
  bind_rewards(module);
  auto features = module.def_submodule("features"), sparse = module.def_submodule("sparse");
  bind_features(features);
  bind_ranker(features);
  bind_sparse(sparse);
}
