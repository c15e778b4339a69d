/* RecordIO through the C ABI. */
#define _DEFAULT_SOURCE
#include <signal.h>
#include <sys/resource.h>

#include "scratch.h"

#define MAGIC "\x0a\x23\xd7\xce"
#define RECORD(text) {text, sizeof(text) - 1}

static const struct {
  const char *bytes;
  size_t size;
} records[] = {
    RECORD("first"),          RECORD(""),        RECORD(MAGIC),  RECORD(MAGIC MAGIC "tail"),
    RECORD("head" MAGIC "x"), RECORD("x" MAGIC), RECORD("last"),
};

static size_t offsets[COUNT(records) + 1];
static const char *bytes;
static size_t size;

static RecordIOHandle write_and_open(void) {
  RecordIOHandle writer, reader;
  OK(MXRecordIOWriterCreate("file", &writer));
  for (int i = 0; i < COUNT(records); i++) {
    OK(MXRecordIOWriterWriteRecord(writer, records[i].bytes, records[i].size));
    OK(MXRecordIOWriterTell(writer, &offsets[i + 1]));
  }
  OK(MXRecordIOWriterFree(writer));
  OK(MXRecordIOReaderCreate("file", &reader));
  return reader;
}

static int is_record(int i) {
  return bytes && size == records[i].size && memcmp(bytes, records[i].bytes, size + 1) == 0;
}

static void finish(RecordIOHandle reader) {
  OK(MXRecordIOReaderFree(reader));
  unlink("file");
}

TEST(records_come_back_in_order_even_with_the_magic_number_inside) {
  RecordIOHandle reader = write_and_open();
  for (int i = 0; i < COUNT(records); i++) {
    size_t position;
    OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
    OK(MXRecordIOReaderTell(reader, &position));
    CHECK(is_record(i) && position == offsets[i + 1]);
  }
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(bytes == NULL && size == 0);
  finish(reader);
}

TEST(reading_at_an_offset_leaves_the_position_alone) {
  RecordIOHandle reader = write_and_open();
  OK(MXRecordIOReaderSeek(reader, offsets[4]));
  for (int i = COUNT(records) - 1; i >= 0; i--) {
    size_t next;
    OK(MXRecordIOReaderReadRecordAt(reader, offsets[i], &bytes, &size, &next));
    CHECK(is_record(i) && next == offsets[i + 1]);
  }
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(is_record(4));
  finish(reader);
}

TEST(an_offset_that_starts_no_record_is_an_error) {
  RecordIOHandle reader = write_and_open();
  size_t next;
  FAILS(MXRecordIOReaderReadRecordAt(reader, 4, &bytes, &size, &next), "file: at offset 4: expected a record's");
  FAILS(MXRecordIOReaderReadRecordAt(reader, offsets[2] + 8, &bytes, &size, &next), "the start of a record");
  FAILS(MXRecordIOReaderReadRecordAt(reader, 1000, &bytes, &size, &next), "the end is at offset");
  FAILS(MXRecordIOReaderReadRecordAt(reader, SIZE_MAX, &bytes, &size, &next), "the end is at offset");
  finish(reader);
}

TEST(a_record_that_is_cut_anywhere_under_a_reader_is_an_error) {
  RecordIOHandle reader = write_and_open();
  OK(MXRecordIOReaderSeek(reader, offsets[3]));
  for (size_t end = offsets[4] - 1; end > offsets[3]; end--) {
    CHECK(truncate("file", end) == 0);
    FAILS(MXRecordIOReaderReadRecord(reader, &bytes, &size), "file: at offset");
    CHECK_EQ(MXGetLastErrorKind(), MXErrorKind_Format);
  }
  finish(reader);
}

TEST(a_failed_write_leaves_no_part_of_its_record) {
  static char large[5000];
  RecordIOHandle writer, reader;
  struct rlimit before;
  OK(MXRecordIOWriterCreate("file", &writer));
  OK(MXRecordIOReaderCreate("file", &reader));
  getrlimit(RLIMIT_FSIZE, &before);
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});
  int status = MXRecordIOWriterWriteRecord(writer, large, sizeof large);
  setrlimit(RLIMIT_FSIZE, &before);
  FAILS(status, "file: cannot write: File too large");
  OK(MXRecordIOWriterWriteRecord(writer, records[0].bytes, records[0].size));
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(is_record(0));
  OK(MXRecordIOReaderReadRecord(reader, &bytes, &size));
  CHECK(bytes == NULL);
  OK(MXRecordIOWriterFree(writer));
  finish(reader);
}

TEST(readers_and_writers_are_told_apart) {
  RecordIOHandle reader = write_and_open(), writer;
  FAILS(MXRecordIOWriterWriteRecord(reader, "x", 1), "a RecordIO reader, but a RecordIO writer is needed");
  FAILS(MXRecordIOReaderReadRecord(reader, NULL, &size), "buf is NULL");
  OK(MXRecordIOWriterCreate("file", &writer));
  FAILS(MXRecordIOReaderFree(writer), "wrong kind");
  FAILS(MXRecordIOWriterWriteRecord(writer, NULL, 1), "buf is NULL");
  FAILS(MXRecordIOWriterWriteRecord(writer, "x", 1 << 29), "under 512 MiB");
  OK(MXRecordIOWriterFree(writer));
  FAILS(MXRecordIOWriterFree(writer), "already freed");
  finish(reader);
  FAILS(MXRecordIOReaderCreate("file", &reader), "No such file");
}
