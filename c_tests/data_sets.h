/* Data sets for the two kinds of iterators, for tests in C and C++. */
#ifndef MXBRIDGE_DATA_SETS_H_
#define MXBRIDGE_DATA_SETS_H_

#include "operator.h"

static inline DataIterCreator iterator_creator(const char *wanted) {
  uint32_t count, argument_count;
  DataIterCreator *creators;
  const char *name, *about, **names, **types, **descriptions;
  OK(MXListDataIters(&count, &creators));
  for (uint32_t i = 0; i < count; i++) {
    OK(MXDataIterGetIterInfo(creators[i], &name, &about, &argument_count, &names, &types, &descriptions));
    if (strcmp(name, wanted) == 0) return creators[i];
  }
  FAIL("there is no %s", wanted);
}

/* Appends the record of a PNG image that has one row of two gray pixels. With NULL `pixels`, it holds no image. */
static inline void write_image_record(RecordIOHandle writer, uint64_t id, float label, const uint8_t *pixels) {
  struct {
    uint32_t flag;
    float label;
    uint64_t id, id2;
    char image[200];
  } record = {0, label, id, 0, "not an image"};
  const int64_t shape[] = {1, 2, 1}, *size = NULL;
  if (pixels) {
    NDArrayHandle image, encoded = NULL;
    int ndim;
    OK(MXNDArrayCreate64(shape, 3, MXDeviceType_Cpu, 0, 0, MXDType_Uint8, &image));
    OK(MXNDArraySyncCopyFromCPU(image, pixels, 2));
    OK(run_operator("_mxbridge_imencode", 1, &image, &encoded, "format", "png"));
    OK(MXNDArrayGetShape64(encoded, &ndim, &size));
    CHECK(*size <= (int64_t)sizeof record.image);
    OK(MXNDArraySyncCopyToCPU(encoded, record.image, *size));
    OK(MXNDArrayFree(image));
    OK(MXNDArrayFree(encoded));
  }
  OK(MXRecordIOWriterWriteRecord(writer, (const char *)&record, sizeof record));
}

#endif
