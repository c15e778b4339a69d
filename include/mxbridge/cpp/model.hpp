// SPDX-License-Identifier: Apache-2.0

// Saved models. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_MODEL_HPP_
#define MXBRIDGE_CPP_MODEL_HPP_

#include <mxbridge/cpp/operator.hpp>

#include <string>
#include <vector>

namespace mxbridge {

/// As `MXModelOptions`.
struct ModelOptions {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Context context = cpu();
};

/// A saved graph with its weights, which the destructor frees. Any number of threads may run one at once.
class Model {
 public:
  /// Loads a `-symbol.json`, and its weights from an array file unless `params` is empty.
  Model(const std::string &symbol, const std::string &params, const ModelOptions &options = {}) {
    auto inputs = c_strings(options.inputs), outputs = c_strings(options.outputs);
    MXModelOptions plain = {
        inputs.data(), count(inputs), outputs.data(), count(outputs), options.context.dev_type, options.context.dev_id};
    handle_.reset(
        detail::result_of<ModelHandle>(MXModelLoad, symbol.c_str(), params.empty() ? nullptr : params.c_str(), &plain));
    input_names_ = names(MXModelGetInputName);
    output_names_ = names(MXModelGetOutputName);
  }

  ModelHandle get() const noexcept { return handle_.get(); }
  const std::vector<std::string> &input_names() const noexcept { return input_names_; }
  const std::vector<std::string> &output_names() const noexcept { return output_names_; }

  /// Runs the model on an array for each input, of any size that the graph allows. It gives one for each output.
  std::vector<Array> operator()(Arrays inputs) const {
    std::vector<NDArrayHandle> handles(output_names_.size());
    std::vector<Array> outputs;
    outputs.reserve(handles.size());
    check(MXModelRun(get(), count(inputs), inputs.handles(), count(handles), handles.data()));
    for (NDArrayHandle handle : handles) outputs.push_back(Array::adopt(handle));
    return outputs;
  }

  /// As in `save_onnx("m.onnx", {{"data", "N,3,224,224", -1}})`.
  void save_onnx(const std::string &path, const std::vector<MXModelInput> &inputs) const {
    check(MXModelSaveONNX(get(), path.c_str(), count(inputs), inputs.data()));
  }

 private:
  template <typename Items>
  static uint32_t count(const Items &items) noexcept {
    return static_cast<uint32_t>(items.size());
  }

  static std::vector<const char *> c_strings(const std::vector<std::string> &texts) {
    std::vector<const char *> pointers;
    for (const std::string &text : texts) pointers.push_back(text.c_str());
    return pointers;
  }

  std::vector<std::string> names(int (*name_at)(ModelHandle, uint32_t, const char **)) const {
    std::vector<std::string> all;
    while (auto name = detail::result_of<const char *>(name_at, get(), count(all))) all.emplace_back(name);
    return all;
  }

  detail::Owned<MXModelFree> handle_;
  std::vector<std::string> input_names_, output_names_;
};

}  // namespace mxbridge

#endif
