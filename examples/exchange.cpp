// Lends every other column of a std::vector to mxbridge through DLPack 1.x, with each owner in a type.
//
//   c++ exchange.cpp $(pkg-config --cflags --libs mxbridge)
#include <mxbridge/dlpack.h>
#include <mxnet/c_api.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

void check(int status) {
  if (status != 0) throw std::runtime_error(MXGetLastError());
}

struct Release {
  void operator()(NDArrayHandle array) const { MXNDArrayFree(array); }
  void operator()(DLManagedTensorVersioned *tensor) const {
    if (tensor->deleter) tensor->deleter(tensor);
  }
};
using Array = std::unique_ptr<void, Release>;
using Tensor = std::unique_ptr<DLManagedTensorVersioned, Release>;
using Buffer = std::shared_ptr<std::vector<float>>;

// Describes the even columns of a row-major matrix. The tensor keeps the buffer alive.
Tensor even_columns(Buffer buffer, int64_t rows, int64_t columns) {
  struct Loan {
    Buffer buffer;
    int64_t shape[2], strides[2];
    DLManagedTensorVersioned managed;
  };
  auto *loan = new Loan{buffer, {rows, (columns + 1) / 2}, {columns, 2}, {}};
  loan->managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  loan->managed.dl_tensor = {buffer->data(), {kDLCPU, 0},   2, {kDLFloat, 32, 1},
                             loan->shape,    loan->strides, 0};
  loan->managed.manager_ctx = loan;
  loan->managed.deleter = [](DLManagedTensorVersioned *self) {
    delete static_cast<Loan *>(self->manager_ctx);
  };
  return Tensor(&loan->managed);
}

Array from_dlpack(Tensor tensor) {
  NDArrayHandle array;
  check(MXNDArrayFromDLPackVersioned(tensor.get(), false, &array));
  tensor.release();  // A failed import would have left the tensor with us.
  return Array(array);
}

Tensor to_dlpack(const Array &array) {
  void *tensor;
  check(MXNDArrayWaitToWrite(array.get()));
  check(MXNDArrayToDLPackVersioned(array.get(), &tensor));
  return Tensor(static_cast<DLManagedTensorVersioned *>(tensor));
}

}  // namespace

int main() {
  Buffer buffer = std::make_shared<std::vector<float>>(2 * 4);
  Tensor received = to_dlpack(from_dlpack(even_columns(buffer, 2, 4)));

  const DLTensor &view = received->dl_tensor;
  auto *data = reinterpret_cast<float *>(static_cast<char *>(view.data) + view.byte_offset);
  data[view.strides[0] + view.strides[1]] = 99;
  std::cout << "producer's data at " << buffer->data() << ", consumer's at " << data << '\n'
            << "the producer sees the consumer's write: " << (*buffer)[6] << '\n'
            << "owners while the consumer holds it: " << buffer.use_count() << '\n';

  received.reset();
  std::cout << "owners after its deleter: " << buffer.use_count() << '\n';
  return (*buffer)[6] == 99 && buffer.use_count() == 1 ? 0 : 1;
}
