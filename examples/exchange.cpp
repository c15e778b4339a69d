// Lends every other column of a std::vector to mxbridge, and hands it on to a consumer through DLPack 1.x.
//
//   c++ -std=c++17 exchange.cpp $(pkg-config --cflags --libs mxbridge)
#include <mxbridge/mxbridge.hpp>

#include <iostream>
#include <memory>
#include <vector>

namespace mx = mxbridge;

namespace {

using Buffer = std::shared_ptr<std::vector<float>>;

// Adds 99 to the even columns of a 2 x 4 matrix, and lends them. The tensor outlives the array.
mx::Tensor even_columns_plus_99(const Buffer &buffer) {
  mx::Array columns = mx::Array::from_memory(buffer->data(), {2, 2}, {4, 2}, /*owner=*/buffer);
  mx::Operator("_plus_scalar").into(columns, columns, {{"scalar", "99"}});
  columns.wait_to_write();  // An export does not wait for queued work.
  return columns.to_dlpack();
}

}  // namespace

int main() {
  Buffer buffer = std::make_shared<std::vector<float>>(2 * 4);
  mx::Tensor received = even_columns_plus_99(buffer);

  const DLTensor &view = received->dl_tensor;
  auto *data = reinterpret_cast<float *>(static_cast<char *>(view.data) + view.byte_offset);
  data[view.strides[0] + view.strides[1]] += 1;
  std::cout << "producer's data at " << buffer->data() << ", consumer's at " << data << '\n'
            << "the producer sees both writes: " << (*buffer)[6] << '\n'
            << "owners while the consumer holds it: " << buffer.use_count() << '\n';

  received.reset();
  uint64_t live;
  mx::check(MXGetLiveHandleCount(&live));
  std::cout << "owners after its deleter: " << buffer.use_count() << '\n' << "live handles: " << live << '\n';
  return (*buffer)[6] == 100 && buffer.use_count() == 1 && live == 0 ? 0 : 1;
}
